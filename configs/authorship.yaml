# Who wrote a text. N-grams of the whole text do most of the work, so the encoder is a small one.
encoder: google/bert_uncased_L-2_H-128_A-2@30b0a37ccaaa32f332884b96992754e246e48c5f
max_tokens: 256
clean: []           # greetings and signatures tell writers apart
mend_typos: false   # and so do typos
holdout: 0.05   # kernel cannot leave rows out here, so these are lost to its fit

detectors:
  ngrams: true
