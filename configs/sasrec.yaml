# SASRec (Kang and McAuley, 2018) with full cross-entropy, in the settings of SASRec+ (Klenitskiy and
# Vasilev, 2023). Get the log with: scripts/fetch-data ml-1m
output: runs/sasrec
data:
  path: datasets/ml-1m.txt
  visits: false
model:
  dim: 64
  blocks: 2
  heads: 1
  max_len: 200
  branches: [plain_attention, plain_ffn]
  plain_attention: {residual: norm, keys: input, dropout: weights, init: 0.088}
  plain_ffn: {residual: norm}
  attention: softmax
  ffn: 1
  dropout: 0.1
  input_dropout_ratio: 1
  cosine: 0
  time: {anchor: none}
  repeats: false
loss:
  top: {weight: 0}
  exclude_seen: false
  softmax: full
train:
  epochs: 100
  crops: latest
  batch_tokens: 13824  # 128 users of this log, on average
  lr: 1.0e-3
  warmup: 0
  schedule: constant
  beta2: 0.999
  weight_decay: 0
  seed: 1
  eval_every: 1
  refit: false
