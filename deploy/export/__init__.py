"""Networks and modules as ONNX and NIR."""
