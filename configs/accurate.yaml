# A larger frozen encoder: eight times the arithmetic of the default one, and a 438 MB download.
encoder: sentence-transformers/all-mpnet-base-v2
max_tokens: 256

detectors:
  kernel_ridge: 0.2
  kernel_token_share: 0.35
