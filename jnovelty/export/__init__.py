"""A model as one ONNX graph. Only `making` and what it imports need JAX."""
