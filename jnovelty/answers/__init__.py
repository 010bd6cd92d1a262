"""From a detector's scores to answers. It needs no JAX, so exports share it with models."""
