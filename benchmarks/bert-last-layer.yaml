# The encoder of ADB and of TEXTOIR's DOC.
encoder: google-bert/bert-base-uncased
tune_layers: 1
methods: [adb, doc]

tuning:
  epochs: 6
  learning_rate: 1.0e-4
