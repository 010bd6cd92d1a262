# A larger encoder, fine-tuned as in `tuned`: eight times the arithmetic, and a 438 MB download.
encoder: sentence-transformers/all-mpnet-base-v2@e8c3b32edf5434bc2275fc9bab85f82640a19130
max_tokens: 256
tune_layers: 25%

tuning:
  objective: prototype
  epochs: 1
  min_steps: 80
  learning_rate: 2.0e-4
  head_learning_rate: 1.0e-3
  blend: 0.7

detectors:
  kernel_gamma: 2.0
  kernel_ridge: 0.2
  kernel_token_share: 0.25
