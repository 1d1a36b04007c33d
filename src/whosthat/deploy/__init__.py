"""ONNX export, quantisation and timing."""
