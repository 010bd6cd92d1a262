# DOC's text CNN, trained with its one-vs-rest loss. The encoder only gives the word vectors.
network: cnn
pooling: max
tune_layers: all
methods: [doc]

tuning:
  epochs: 8
  min_steps: 120
  batch_size: 64
  learning_rate: 0.002
  dropout: 0.2
  objective: sigmoid

detectors:
  doc_epochs: 100  # DOC's thresholds assume a network that fits its training texts closely
