# A table of one vector a token, distilled from the encoder on your texts and trained on the labels.
network: static

detectors:
  kernel_gamma: 2.0
  kernel_token_share: 0.3
  kernel_characters: false  # character n-grams would take longer than all the rest
