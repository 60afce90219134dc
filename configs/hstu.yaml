# HSTU (Zhai et al., 2024) in its published settings for MovieLens 1M. It is told when each target
# happens, so it needs a log with times. Get it with: scripts/fetch-data ml-1m-ratings
output: runs/hstu
data:
  path: datasets/ml-1m-ratings.dat
  visits: false
model:
  dim: 50
  blocks: 2
  heads: 1
  max_len: 200
  branches: [attention]
  attention: hstu
  bias: time
  final_norm: false
  dropout: 0.2
  input_dropout_ratio: 1
  position_init: 0.088
  cosine: 0.05
  time: {anchor: request, embedding: false}
  repeats: false
loss:
  terms: [per_event]
  per_event: {negatives: 128}
  softmax: full
train:
  epochs: 101
  crops: latest
  batch_tokens: 13824  # 128 users of this log, on average
  lr: 1.0e-3
  warmup: 0
  schedule: constant
  weight_decay: 0
  seed: 1
  eval_every: 1
  refit: false
