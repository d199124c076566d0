"""Published models in ONNX files, checked against ONNX Runtime and PyTorch, and timed beside ONNX Runtime."""
