# The joint discovery model, for small grey images. It is trained from nothing.
network: joint
methods: [doc]

tuning:
  epochs: 15
  min_steps: 300
  batch_size: 64
