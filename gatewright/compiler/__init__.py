"""The integer IR, its meaning in ONNX, and its lowering to hardware."""
