# A frozen sentence encoder. Every other config starts from these values.
# The encoder is a hub name, NAME@REVISION or a folder. A commit keeps results from changing with the hub.
encoder: sentence-transformers/all-MiniLM-L6-v2@1110a243fdf4706b3f48f1d95db1a4f5529b4d41
network: transformer  # or static, or cnn on the encoder's word vectors; for images, clip or joint
prompt: "{}"          # for zeroshot: the text around a class's name
max_tokens: null    # null is the checkpoint's own, or 256. Longer texts are cut, and marked as truncated
max_windows: 1      # with more, a longer text is read in so many pieces of max_tokens
prefix: null        # put before every text, as e5's "query: "; null is the checkpoint's default prompt
text_columns: []    # joined into one text; with none, the column `text`
keep_columns: []    # stored with each row and never learned from, as a customer's id
clean: [html, email]  # read the visible text, without its filler; [] reads a text as it is
mend_typos: true    # against the training texts' words; never with n-grams
out_of_scope: []    # labels of texts that belong to no class
pooling: null       # mean, cls or max; null is the checkpoint's own, or mean
precision: auto     # of the encoder: float32, bfloat16, or auto for that where it is native
tune_layers: 0      # top layers to fine-tune, as a number or as 50%; "all" includes the word embeddings
methods: [kernel]   # detectors saved with the model; the first is its default
holdout: 0.1        # share of each class that no gradient sees
seed: 0

# Training the head alone, on stored embeddings.
head:
  epochs: 10
  min_steps: 300    # small data gets more epochs, to reach this many steps
  batch_size: 256
  learning_rate: 0.001
  weight_decay: 0.01

# Training the head together with encoder layers.
tuning:
  epochs: 4
  min_steps: 100
  patience: 0               # stop once so many epochs have not lowered the held-out loss; 0 never stops
  batch_size: 32
  learning_rate: null       # null is 0.04 / the encoder's width: 1e-4 for MiniLM, 5e-5 for BERT-base
  head_learning_rate: null  # null is 1 / the width
  weight_decay: 0.01
  dropout: 0.1
  objective: plain          # or prototype, sigmoid (DOC's), placeholder (PROSER's), fewshot (episodes) or odist
  blend: 1.0                # the share of the layers' change that is kept
  cache_mb: 2048            # memory for the outputs of the frozen layers
  pass_tokens: 4096         # on a device at once; a larger batch is accumulated over several passes
  recompute: false          # run each layer again in the backward pass: less memory, more time

# Training the table of `network: static`.
table:
  width: 128
  epochs: 6
  min_steps: 60
  batch_size: 128   # with over 5,000 rows the batches grow
  learning_rate: 0.0014
  weight_decay: 0.0
  label_share: 0.15  # the weight of the labels' loss, beside 1 for the distance from the encoder

detectors:
  kernel_gamma: 1.5     # in units of 1 / the embeddings' total variance
  kernel_ridge: 0.3
  kernel_token_share: 0.5  # the weight of shared tokens, beside 1 for the embeddings
  kernel_characters: true  # add character n-grams, if leaving rows out shows that they help
  ngrams: false         # kernel also reads each text's n-grams, and takes the next two settings
  ngram_ridge: 0.1
  ngram_embedding_share: 0.1  # the embeddings' total variance, beside 1 for the n-grams
  neighbours: 5         # for knn
  shrinkage: 0.1        # of the covariance, for mahdist-embedding
  doc_epochs: 10        # of doc's own network; more raise its thresholds, and 0 reads the model's sigmoid head
  zeroshot_candidates: 0  # an input's nearest words, which compete with the class names
  zeroshot_cosine: 0.35   # with no candidates, an input is novel if no name is this close

# The texts of odist's extra class, made from the training texts.
shifts:
  kind: fill    # or delete or reorder
  per_text: 6   # candidates, before the judge
  # A RoBERTa masked language model, for fill.
  filler: distilbert/distilroberta-base@fb53ab8802853c8e4fbdbcd0529f21fc6f459b2b
  # A RoBERTa NLI model; null keeps every candidate.
  judge: cross-encoder/nli-MiniLM2-L6-H768@b95119ce93d3e065de6214e38cd4a97b0f2f2c6d
