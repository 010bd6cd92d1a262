"""What a model is made of, which rows teach it, and how it is fitted on them."""
