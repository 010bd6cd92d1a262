"""Labelled rows: reading, checking, splitting and writing them. Nothing here imports JAX."""
