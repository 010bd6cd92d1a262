# The classifier of the NoveltyTask paper. It needs a GPU.
encoder: google-bert/bert-base-uncased@86b5e0934494bd15c9632b12f734a8a67f723594
max_tokens: 512
clean: []
mend_typos: false
pooling: cls
tune_layers: all
methods: [maxprob]

tuning:
  batch_size: 32
  dropout: 0.15
  learning_rate: 3.0e-5   # the paper gives 1e-5 to 5e-5
  epochs: 4               # the paper does not say
