// code = clip(round(sum * multiplier / 16**(1 + nibbles)) + zero), with every setting made at run time.
// A negative sum has a multiplier and a shift of its own. `code` follows `sum` by 2 M + 4 clocks, where
// M is the latency of gw_wide_mac. Each setting comes as many clocks after `sum` as its comment says.
//
// A code of 16 bits takes two turns. Its upper byte is the quotient rounded down, and its lower byte the fraction.
module gw_requantize #(
    parameter int MULTIPLIER_BITS = 25,
    parameter int ZERO_BITS       = 11,
    parameter bit SPLIT           = 0   // see gw_wide_mac
) (
    input  logic clk,
    input  logic [31:0] sum,
    input  logic [MULTIPLIER_BITS-1:0] multiplier,  // 0
    input  logic [3:0] nibbles,  // 2 M - 1
    input  logic [MULTIPLIER_BITS-1:0] negative_multiplier,  // 0
    input  logic [3:0] negative_nibbles,  // 2 M - 1
    input  logic [ZERO_BITS-1:0] zero,  // 2 M + 2
    input  logic [1:0] rounding,  // 2 M + 2
    input  logic [7:0] low,  // 2 M + 3
    input  logic [7:0] high,  // 2 M + 3
    output logic [7:0] code
);
  localparam int UPPER_BITS = MULTIPLIER_BITS + 15;
  localparam logic [1:0] TIES_UP = 0, TIES_TO_EVEN = 1, LOWER_BYTE = 3;

  if (ZERO_BITS > 11) begin : g_check
    initial $fatal(1, "the zero must not bring a quotient of over 12 bits back into range");
  end

  // The sum is wider than a DSP's port, so it is multiplied in two parts.
  logic [31:0] held;
  logic [MULTIPLIER_BITS-1:0] factor, late_factor;
  logic [14:0] upper_sum;
  logic signed [MULTIPLIER_BITS+17:0] lower;
  logic signed [UPPER_BITS-1:0] upper;
  logic [16:0] lowest;
  logic is_negative;

  always_ff @(posedge clk) begin
    held   <= sum;
    factor <= sum[31] ? negative_multiplier : multiplier;
  end
  gw_wide_mac #(.A_WIDTH(MULTIPLIER_BITS), .B_WIDTH(18), .WIDTH(MULTIPLIER_BITS + 18), .SPLIT(SPLIT)) lower_mac (
      .clk, .a(factor), .b({1'b0, held[16:0]}), .addend(48'd0), .sum(lower)
  );
  gw_stages #(.WIDTH(MULTIPLIER_BITS + 15), .CLOCKS(2 + 32'(SPLIT))) upper_delay (
      .clk, .in({factor, held[31:17]}), .out({late_factor, upper_sum})
  );
  gw_wide_mac #(.A_WIDTH(MULTIPLIER_BITS), .B_WIDTH(15), .WIDTH(UPPER_BITS), .SPLIT(SPLIT)) upper_mac (
      .clk, .a(late_factor), .b(upper_sum), .addend(48'($signed(lower[MULTIPLIER_BITS+17:17]))), .sum(upper)
  );
  gw_delay #(.WIDTH(18), .CLOCKS(2 + 32'(SPLIT))) lower_delay (
      .clk, .rst(1'b0), .in({upper_sum[14], lower[16:0]}), .out({is_negative, lowest})
  );

  // The shift takes two steps. Each notes whether it drops a one below, or more than the sign above.
  logic [3:0] shift;
  logic [1:0] fine_shift;
  logic [27:0] coarse;
  logic [15:0] fine;
  logic [3:0] below_coarse, below_fine;  // the next four bits down
  logic [2:0] sign, overflow;
  logic [1:0] inexact;
  logic signed [12:0] rounded;
  logic [7:0] fraction;
  logic is_lower;

  wire [75:0] product = {{76 - UPPER_BITS - 17{upper[UPPER_BITS-1]}}, upper, lowest};
  wire [75:0] unlike_sign = product ^ {76{product[75]}};
  wire [3:0] ones_below = {|product[47:0], |product[31:0], |product[15:0], 1'b0};
  wire [3:0] more_above = {1'b0, |unlike_sign[75:60], |unlike_sign[75:44], |unlike_sign[75:28]};
  wire [27:0] coarse_unlike = coarse ^ {28{sign[0]}};
  wire [3:0] fine_below = {|coarse[11:0], |coarse[7:0], |coarse[3:0], 1'b0};
  wire [3:0] fine_above = {coarse_unlike[27], |coarse_unlike[27:23], |coarse_unlike[27:19], |coarse_unlike[27:15]};
  wire is_even_tie = !inexact[1] && fine[2:0] == '0 && !fine[4];
  wire rounds_up = fine[3] && (rounding == TIES_UP || (rounding == TIES_TO_EVEN && !is_even_tie));
  wire [13:0] with_zero = {fine[15], fine[15:4], 1'b1} + {13'($signed(zero)), rounds_up};
  wire is_far = overflow[2] || rounded[12:8] != '0, is_under = rounded[7:0] < low;
  wire clips = is_far || is_under || rounded[7:0] > high;
  // In two bits, so that one LUT picks each bit of the code.
  `ifdef YOSYS (* keep *) `endif
  wire [1:0] choice = {clips, !clips ? is_lower : overflow[2] ? sign[2] : is_far ? rounded[12] : is_under};
  wire unused = &{1'b0, unlike_sign[27:0], coarse_unlike[14:0], with_zero[0]};

  always_ff @(posedge clk) begin
    shift <= is_negative ? negative_nibbles : nibbles;

    {coarse, below_coarse} <= 32'({product, 4'd0} >> {shift[3:2], 4'd0});
    inexact[0] <= ones_below[shift[3:2]];
    overflow[0] <= more_above[shift[3:2]];
    fine_shift <= shift[1:0];

    {fine, below_fine} <= 20'({coarse, below_coarse} >> {fine_shift, 2'd0});
    inexact[1] <= inexact[0] || fine_below[fine_shift];
    overflow[1] <= overflow[0] || fine_above[fine_shift];

    rounded     <= with_zero[13:1];
    fraction    <= {fine[3:0], below_fine};
    is_lower    <= rounding == LOWER_BYTE;
    overflow[2] <= overflow[1];
    sign        <= {sign[1:0], product[75]};

    code <= choice[1] ? (choice[0] ? low : high) : choice[0] ? fraction : rounded[7:0];
  end
endmodule
