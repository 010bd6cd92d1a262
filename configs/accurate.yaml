# A larger frozen encoder: eight times the arithmetic of the default one, and a 438 MB download.
encoder: sentence-transformers/all-mpnet-base-v2@e8c3b32edf5434bc2275fc9bab85f82640a19130
max_tokens: 256

detectors:
  kernel_ridge: 0.2
  kernel_token_share: 0.35
