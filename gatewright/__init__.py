"""Compile ONNX models to integer FPGA accelerators that equal onnxruntime bit for bit."""
