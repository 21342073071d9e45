// DEPTH running sums, or maxima, that take turns. `out` is the one that the last valid input joined.
module gw_accumulate #(
    parameter int WIDTH   = 16,
    parameter int DEPTH   = 2,
    parameter bit MAXIMUM = 0   // of unsigned values
) (
    input  logic clk,
    input  logic valid,
    input  logic restart,
    input  logic [WIDTH-1:0] in,
    output logic [WIDTH-1:0] out
);
  if (DEPTH < 1) begin : g_check
    initial $fatal(1, "DEPTH must be at least 1");
  end

  logic [DEPTH*WIDTH-1:0] ring;
  logic [WIDTH-1:0] joined;
  wire [(DEPTH+1)*WIDTH-1:0] chain = {ring, joined};
  wire [WIDTH-1:0] earlier = restart ? '0 : ring[(DEPTH-1)*WIDTH+:WIDTH];
  wire unused = &{1'b0, chain[DEPTH*WIDTH+:WIDTH]};

  assign joined = !MAXIMUM ? in + earlier : in > earlier ? in : earlier;
  assign out    = ring[WIDTH-1:0];

  always_ff @(posedge clk) if (valid) ring <= chain[DEPTH*WIDTH-1:0];
endmodule
