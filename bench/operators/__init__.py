"""Times single operators beside ONNX Runtime."""
