# The encoder of ADB and of TEXTOIR's DOC.
encoder: google-bert/bert-base-uncased@86b5e0934494bd15c9632b12f734a8a67f723594
tune_layers: 1
methods: [adb, doc]

tuning:
  epochs: 6
  learning_rate: 1.0e-4
