// One write port and one read port with a clock of latency.
// No user depends on what a read returns while the same word is being written.
module gw_ram #(
    parameter int WIDTH = 8,
    parameter int DEPTH = 32,
    parameter bit BLOCK = 0   // block RAM, or else LUT RAM
) (
    input  logic clk,
    input  logic write,
    input  logic [$clog2(DEPTH)-1:0] write_address,
    input  logic [WIDTH-1:0] write_data,
    input  logic [$clog2(DEPTH)-1:0] read_address,
    output logic [WIDTH-1:0] read_data
);
  if (WIDTH < 1 || DEPTH < 2) begin : g_check
    initial $fatal(1, "WIDTH must be at least 1 and DEPTH at least 2");
  end else if (BLOCK) begin : g_block
    (* ram_style = "block", no_rw_check *) logic [WIDTH-1:0] words[0:DEPTH-1];

    always_ff @(posedge clk) if (write) words[write_address] <= write_data;
    always_ff @(posedge clk) read_data <= words[read_address];
  end else begin : g_distributed
    (* ram_style = "distributed", no_rw_check *) logic [WIDTH-1:0] words[0:DEPTH-1];

    always_ff @(posedge clk) if (write) words[write_address] <= write_data;
    always_ff @(posedge clk) read_data <= words[read_address];
  end
endmodule
