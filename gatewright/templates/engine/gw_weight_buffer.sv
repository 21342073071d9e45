// The weights that the array is working on, in a ring of rows. Word i of a row is what input channel i weighs in
// each output channel. `weights` follows `address` by six clocks.
module gw_weight_buffer #(
    parameter int CHANNELS = 8,
    parameter int ROWS     = 512,
    parameter int WRITTEN  = 4   // words in a write
) (
    input  logic clk,

    input  logic write,
    input  logic [$clog2(ROWS*CHANNELS)-1:0] write_address,  // in words, a multiple of WRITTEN
    input  logic [WRITTEN*CHANNELS*8-1:0] write_data,

    // `address` counts rows, unless one of the next two is set.
    input  logic [$clog2(ROWS*CHANNELS)-1:0] address,
    input  logic is_packed,    // It counts half rows: the low nibbles of a row, then the high ones.
    input  logic is_diagonal,  // It counts words, each of which weighs every channel by itself.
    input  logic is_paired,    // With that, the word after it weighs the channels half a word away: see gw_window.
    input  logic is_identity,  // Every channel passes unchanged.
    input  logic transposes,   // Word o of the row is what output channel o weighs each input channel by.
    output logic [CHANNELS*CHANNELS*8-1:0] weights
);
  localparam int WIDTH = 8 * CHANNELS, WORD_BITS = $clog2(CHANNELS), ROW_BITS = $clog2(ROWS);

  logic [ROW_BITS-1:0] row;
  logic [WORD_BITS-1:0] part;
  logic [1:0] form;  // In two bits, so that one LUT picks each bit of a weight.
  logic clears, passes, pairs, was_diagonal;
  logic [CHANNELS*WIDTH-1:0] words, fetched, held, dense;
  logic [WIDTH-1:0] diagonal, second_diagonal;

  gw_delay #(.WIDTH(WORD_BITS + 5), .CLOCKS(4)) mode_delay (
      .clk, .rst(1'b0), .out({part, form, clears, passes, pairs}),
      .in({address[WORD_BITS-1:0], is_packed, is_packed ? address[0] : transposes, is_diagonal || is_identity, is_identity, is_paired})
  );

  // One memory for each write's worth of words, so that no bits of a block are left over.
  for (genvar piece = 0; piece < CHANNELS / WRITTEN; piece++) begin : g_piece
    wire is_addressed = 32'(write_address[WORD_BITS-1:0]) / WRITTEN == piece;
    gw_ram #(.WIDTH(WRITTEN * WIDTH), .DEPTH(ROWS), .STYLE(1)) ram (
        .clk, .write(write && is_addressed), .write_address(write_address[WORD_BITS+:ROW_BITS]),
        .write_data, .read_address(row), .read_data(words[piece*WRITTEN*WIDTH+:WRITTEN*WIDTH])
    );
  end

  always_ff @(posedge clk) begin
    row             <= ROW_BITS'(is_diagonal ? address >> WORD_BITS : address >> is_packed);
    fetched         <= words;  // It can lie beside its memory, or inside it.
    held            <= fetched;
    diagonal        <= passes ? {CHANNELS{8'd1}} : held[part*WIDTH+:WIDTH];
    second_diagonal <= pairs ? held[{part[WORD_BITS-1:1], 1'b1}*WIDTH+:WIDTH] : '0;
    was_diagonal    <= clears;
    weights         <= dense;
    for (int o = 0; o < CHANNELS; o++)
      if (was_diagonal) begin
        weights[o*WIDTH+8*o+:8]              <= diagonal[8*o+:8];
        weights[(o^CHANNELS/2)*WIDTH+8*o+:8] <= second_diagonal[8*o+:8];
      end
  end

  for (genvar i = 0; i < CHANNELS * CHANNELS; i++) begin : g_weight
    localparam int MIRRORED = i % CHANNELS * CHANNELS + i / CHANNELS;
    wire [3:0] nibble = form[0] ? held[8*i+4+:4] : held[8*i+:4];
    wire [7:0] whole = form[0] ? held[8*MIRRORED+:8] : held[8*i+:8];
    always_ff @(posedge clk) dense[8*i+:8] <= clears ? '0 : form[1] ? {{4{nibble[3]}}, nibble} : whole;
  end
endmodule
