"""How much of the source model is left in `quantized.onnx`."""
