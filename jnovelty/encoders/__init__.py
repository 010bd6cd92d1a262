"""Texts in, embeddings out: BERT in Flax."""
