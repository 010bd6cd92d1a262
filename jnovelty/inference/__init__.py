"""From a detector's outputs to answers. It needs no JAX, so exports share it with models."""
