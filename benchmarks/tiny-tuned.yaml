# The paper's recipe at a size that two CPU cores can run.
encoder: google/bert_uncased_L-2_H-128_A-2
max_tokens: 128
tune_layers: all
tuning:
  epochs: 2
  learning_rate: 0.001
