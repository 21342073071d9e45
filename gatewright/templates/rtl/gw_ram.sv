// One write port and one read port with a clock of latency.
// No user depends on what a read returns while the same word is being written.
module gw_ram #(
    parameter int WIDTH = 8,
    parameter int DEPTH = 32,
    parameter int STYLE = 0   // 0 for LUT RAM, 1 for block RAM, 2 for UltraRAM
) (
    input  logic clk,
    input  logic write,
    input  logic [$clog2(DEPTH)-1:0] write_address,
    input  logic [WIDTH-1:0] write_data,
    input  logic [$clog2(DEPTH)-1:0] read_address,
    output logic [WIDTH-1:0] read_data
);
  if (WIDTH < 1 || DEPTH < 2 || STYLE < 0 || STYLE > 2) begin : g_check
    initial $fatal(1, "WIDTH must be at least 1, DEPTH at least 2, and STYLE 0, 1 or 2");
  end

  // Not every tool takes an attribute's value from a parameter.
  if (STYLE == 0) begin : g_lut
    (* ram_style = "distributed", no_rw_check *) logic [WIDTH-1:0] words[0:DEPTH-1];
    always_ff @(posedge clk) if (write) words[write_address] <= write_data;
    always_ff @(posedge clk) read_data <= words[read_address];
  end else if (STYLE == 1) begin : g_block
    (* ram_style = "block", no_rw_check *) logic [WIDTH-1:0] words[0:DEPTH-1];
    always_ff @(posedge clk) if (write) words[write_address] <= write_data;
    always_ff @(posedge clk) read_data <= words[read_address];
  end else begin : g_ultra
    (* ram_style = "ultra", no_rw_check *) logic [WIDTH-1:0] words[0:DEPTH-1];
    always_ff @(posedge clk) if (write) words[write_address] <= write_data;
    always_ff @(posedge clk) read_data <= words[read_address];
  end
endmodule
