"""From a message to its tokens: cleaning, mending typos and tokenizing. It needs no JAX."""
