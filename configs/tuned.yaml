# The default encoder, with the top half of its layers fine-tuned on the labels.
tune_layers: 50%

tuning:
  objective: prototype
  epochs: 1
  min_steps: 80
  learning_rate: 3.0e-4
  head_learning_rate: 1.0e-3
  blend: 0.7

detectors:
  kernel_gamma: 2.0
  kernel_token_share: 0.35
