# MovieLens 1M, as prepared for SASRec. Get the log with: scripts/fetch-data ml-1m
output: runs/ml-1m
data:
  path: datasets/ml-1m.txt
  visits: false
model:
  dim: 128
  blocks: 3
  heads: 2
  max_len: 200
  attention: hstu
  conv: {width: 4}
  ffn: 2
  dropout: 0.3
  input_dropout_ratio: 1
  cosine: 0.07
  time: {anchor: none}
  repeats: false
loss:
  top: {weight: 0.5, window: 16, head: own}
train:
  epochs: 60
  batch_tokens: 17408
  lr: 2.0e-3
  weight_decay: 0.1
  seed: 1
  eval_every: 10
  refit: false
