// The post-processing of one value a clock: bias, requantization, a table, and a maximum over results.
//
// A sum or product with an operand sends the value through twice. First trips enter on every other clock, and each
// comes round on a clock in between. gw_post has the timing, and gives each control at the clock that needs it.
module gw_post_lane #(
    parameter int WEIGHT_BITS = 25,
    parameter int ZERO_BITS   = 11,
    parameter int TABLES      = 8,
    parameter int BEATS       = 2,
    parameter bit SPLIT       = 0   // see gw_wide_mac
) (
    input  logic clk,

    input  logic [31:0] sum,
    input  logic [7:0] operand,
    input  logic is_second,  // take the value that has come round, in place of `sum`
    input  logic [31:0] bias,

    // See gw_requantize.
    input  logic [WEIGHT_BITS-1:0] multiplier,
    input  logic [3:0] nibbles,
    input  logic [WEIGHT_BITS-1:0] negative_multiplier,
    input  logic [3:0] negative_nibbles,
    input  logic [ZERO_BITS-1:0] zero,
    input  logic [1:0] rounding,
    input  logic [7:0] low,
    input  logic [7:0] high,

    input  logic table_write,  // four entries at a time
    input  logic [$clog2(TABLES)+5:0] table_address,
    input  logic [31:0] table_data,
    input  logic [$clog2(TABLES)-1:0] table_slot,
    input  logic looks_up,

    // What comes round is operand * weight, and from the clock after code * (weight + operand if it multiplies).
    input  logic [WEIGHT_BITS-1:0] weight,
    input  logic takes_code,
    input  logic multiplies,

    input  logic [$clog2(BEATS+1)-1:0] beat,       // whose maximum so far to take
    input  logic opens_window,                     // or none
    input  logic keeps,                            // `result` is the maximum so far
    input  logic [$clog2(BEATS+1)-1:0] kept_beat,  // of this beat
    output logic [7:0] result
);
  localparam int MAC = 3 + 32'(SPLIT), SCALING = 2 * MAC + 4;

  logic [31:0] biased, returning;
  logic [7:0] scaled;

  always_ff @(posedge clk) biased <= bias + (is_second ? returning : sum);
  gw_requantize #(.MULTIPLIER_BITS(WEIGHT_BITS), .ZERO_BITS(ZERO_BITS), .SPLIT(SPLIT)) requantize (
      .clk, .sum(biased), .multiplier, .nibbles, .negative_multiplier, .negative_nibbles, .zero, .rounding,
      .low, .high, .code(scaled)
  );

  // ---- The table
  logic [31:0] entries, held_entries;
  logic [7:0] index, entry, code;

  gw_ram #(.WIDTH(32), .DEPTH(64 * TABLES), .STYLE(1)) tables (
      .clk, .write(table_write), .write_address(table_address), .write_data(table_data),
      .read_address({table_slot, scaled[7:2]}), .read_data(entries)
  );
  gw_delay #(.WIDTH(8), .CLOCKS(2)) index_delay (.clk, .rst(1'b0), .in(scaled), .out(index));
  always_ff @(posedge clk) begin
    held_entries <= entries;
    entry        <= looks_up ? held_entries[8*index[1:0]+:8] : index;
  end
  // This keeps the way round an odd number of clocks long.
  gw_delay #(.WIDTH(8), .CLOCKS(32'(SPLIT))) code_delay (.clk, .rst(1'b0), .in(entry), .out(code));

  // ---- The way round
  logic [7:0] late_operand, factor;
  logic [WEIGHT_BITS-1:0] weighed;
  logic [WEIGHT_BITS+8:0] product;
  logic [31:0] earlier_product;
  wire unused = &{1'b0, product};

  gw_delay #(.WIDTH(8), .CLOCKS(SCALING + 3 + 32'(SPLIT))) operand_delay (.clk, .rst(1'b0), .in(operand), .out(late_operand));
  gw_wide_mac #(.A_WIDTH(WEIGHT_BITS), .B_WIDTH(9), .WIDTH(WEIGHT_BITS + 9), .SPLIT(SPLIT)) mac (
      .clk, .a(weighed), .b({1'b0, factor}), .addend(48'd0), .sum(product)
  );
  always_ff @(posedge clk) begin
    factor          <= takes_code ? code : late_operand;
    weighed         <= weight + WEIGHT_BITS'(multiplies ? factor : 8'd0);
    earlier_product <= product[31:0];
    returning       <= product[31:0] + earlier_product;
  end

  // ---- The maximum
  (* ram_style = "distributed" *) logic [7:0] maxima[0:2**$clog2(BEATS+1)-1];
  logic [7:0] so_far, candidate;

  always_ff @(posedge clk) begin
    so_far    <= opens_window ? '0 : maxima[beat];
    candidate <= code;
    result    <= candidate > so_far ? candidate : so_far;
    if (keeps) maxima[kept_beat] <= result;
  end
endmodule
