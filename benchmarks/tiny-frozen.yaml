# The encoder of tiny-tuned.yaml, left as it is.
encoder: google/bert_uncased_L-2_H-128_A-2
max_tokens: 128
