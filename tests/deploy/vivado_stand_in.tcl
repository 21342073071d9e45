# Runs a Vivado or Vitis script under tclsh, and records the commands that it gives.
#
#   tclsh vivado_stand_in.tcl [OPTIONS] SCRIPT
#
# Each command is a line of tab-separated words in $env(RECORD). $env(WNS) and $env(WHS) are the slack.
set record [open $env(RECORD) w]
fconfigure $record -encoding utf-8 -buffering line

proc note {args} {
    puts $::record [join [lmap word $args {string map {\n " "} $word}] \t]
}

# A command that is not here is an error.
proc recorded {name {body {}}} {
    proc $name args "note $name {*}\$args; $body"
}

foreach name {
    update_compile_order create_bd_design create_bd_cell connect_bd_net connect_bd_intf_net
    make_bd_intf_pins_external assign_bd_address validate_bd_design save_bd_design make_wrapper wait_on_run
    open_run close_project open_project set_top open_solution set_part create_clock csim_design csynth_design
} { recorded $name }
namespace eval ipx {}
foreach name {package_project create_xgui_files update_checksums check_integrity save_core} { recorded ipx::$name }
foreach name {get_bd_cells get_bd_pins get_bd_intf_pins get_bd_addr_spaces get_bd_addr_segs get_files get_runs get_ipdefs get_parts} {
    recorded $name {lindex $args end}
}
foreach name {current_fileset current_design ipx::current_core} { recorded $name {return current} }

recorded create_project {
    lassign [lrange $args 1 2] ::project_name ::project_folder
    file mkdir $::project_folder
}

recorded export_design {
    save project/solution/impl/ip/hdl/verilog/core.v {}
    save project/solution/impl/ip/hdl/verilog/weights.dat {}
}

# Like Vivado's, it takes its files as a list.
recorded add_files {
    foreach path [lindex $args [expr {"-cflags" in $args ? "end-2" : "end"}]] {
        if {![file isfile $path]} { error "File or Directory '$path' does not exist" }
        note file $path
        if {[file extension $path] eq ".xdc"} { source $path }
    }
}

recorded set_property {
    if {[lindex $args 0] eq "-dict"} { set ::settings([lindex $args 2]) [lindex $args 1] }
}

# A Zynq UltraScale+ has no 100 MHz from its default PLL. $env(CLOCK_ERROR) is a factor on the wizard's clocks.
proc megahertz {pin} {
    if {[regexp {clk_out(\d)} $pin _ number]} {
        return [expr {[dict get $::settings(clocks) CONFIG.CLKOUT${number}_REQUESTED_OUT_FREQ] * $::env(CLOCK_ERROR)}]
    }
    expr {$pin eq "ps/pl_clk0" && "IOPLL" ni $::settings(ps) ? 96.968727 : 100}
}

recorded get_property {
    lassign $args name object
    switch $name {
        VLNV { return $object }
        PROGRESS { return 100% }
        STATS.WNS { return $::env(WNS) }
        STATS.WHS { return $::env(WHS) }
        STATS.TPWS { return 0.000 }
        CONFIG.FREQ_HZ { return [expr {round([megahertz $object] * 1e6)}] }
        default { error "no property $name" }
    }
}

proc save {path text} {
    file mkdir [file dirname $path]
    set file [open $path w]
    puts $file $text
    close $file
}

recorded launch_runs {
    puts "Command: route_design"
    save $::project_folder/$::project_name.runs/impl_1/system_wrapper.bit bits
    save $::project_folder/$::project_name.gen/sources_1/bd/system/hw_handoff/system.hwh handoff
}

# The reports have the layout of Vivado's, and made-up numbers.
recorded report_timing_summary {
    save [lindex $args end] "| Design Timing Summary
| ---------------------
------------------------------------------------------------------------------------------------

    WNS(ns)      TNS(ns)  TNS Failing Endpoints  TNS Total Endpoints      WHS(ns)
    -------      -------  ---------------------  -------------------      -------
      $::env(WNS)        0.000                      0                  723        $::env(WHS)

Clock                       Waveform(ns)       Period(ns)      Frequency(MHz)
-----                       ------------       ----------      --------------
clk_fpga_0                  {0.000 5.000}      10.000          100.000
  clk_out1_system_clocks_0  {0.000 3.333}      6.667           150.000
"
}

recorded report_utilization {
    save [lindex $args end] "
|          Site Type         | Used | Fixed | Prohibited | Available | Util% |
| Slice LUTs                 | 2500 |     0 |          0 |     53200 |  4.70 |
|   LUT as Logic             | 2300 |     0 |          0 |     53200 |  4.32 |
| Slice Registers            | 3100 |     0 |          0 |    106400 |  2.91 |
| Block RAM Tile    |  3.5 |     0 |          0 |       140 |  2.50 |
| DSPs           |    9 |     0 |          0 |       220 |  4.09 |
"
}

set script [lindex $argv end]
set argv {}
set argc 0
source $script
