# DOC as published: a text CNN and its sigmoids, trained together. The encoder only gives the word vectors.
network: cnn
pooling: max
tune_layers: all
methods: [doc]

# For the new sigmoids that follow an edit. DOC's thresholds assume that they fit their texts closely.
head:
  learning_rate: 0.01

tuning:
  epochs: 100
  patience: 5
  batch_size: 128
  learning_rate: 0.001
  head_learning_rate: 0.001
  weight_decay: 0
  dropout: 0.2
  objective: sigmoid

detectors:
  doc_epochs: 0  # doc reads the sigmoids that were trained with the CNN
