output: run
device: cpu
precision: bf16
threads: 1
data:
  path: log.csv
  format: auto
  encoding: auto
  delimiter: auto
  header: auto
  columns:
    user: ""
    item: ""
    time: ""
    rating: ""
    event: ""
    order: ""
  time_unit: auto
  date_order: auto
  missing: [NA, N/A, n/a, "#N/A", "<NA>", NaN, nan, "NULL", "Null", "null", "(null)", "<null>", None, "(none)", nil, "<nil>", "\\N", undefined, "(not set)", "[object Object]", unknown, anonymous, guest, "00000000-0000-0000-0000-000000000000"]
  skip_malformed: false
  shuffle_ties: false
  filter:
    min_rating: none
    events: []
    keep_returns: false
    k_core: 0
    collapse_repeats: false
  cache: ""
  split:
    by: leave-one-out
    validation_share: 0.1
    test_share: 0.1
    validation_from: ""
    test_from: ""
    frozen: true
    horizon: 1
  exclude_seen: false
  visits: true
titles:
  path: ""
  encoding: auto
  columns:
    item: ""
    title: ""
model:
  dim: 4
  blocks: 1
  heads: 1
  max_len: 4
  attention: hstu
  bias: none
  conv:
    width: 2
    kernels: dynamic
  ffn: 1
  dropout: 0.3
  input_dropout_ratio: 0.75
  final_norm: true
  cosine: 0.07
  repeats: true
  prior: 0.5
  time:
    anchor: previous
    embedding: true
  branches: []
loss:
  top:
    weight: 0.5
    window: 2
    head: shared
  exclude_seen: false
  smoothing: 0
  softmax: full
  negatives:
    count: 0
    from: [uniform, popularity]
train:
  epochs: 6
  batch_tokens: 8
  lr: 0.02
  warmup: 0.02
  schedule: cosine
  beta2: 0.98
  weight_decay: 0.1
  crops: random
  recency: 0
  half_life: 0.5
  seed: 1
  eval_every: 6
  patience: 0
  checkpoint_every: 30
  init_from: ""
  refit: true
  graph: true
search:
  keys: []
  budget: 0
evaluation:
  cutoffs: [3]
  validation_users: 100000
  test_users: 0
