# Amazon Beauty, as prepared for S3-Rec. Get the log with: scripts/fetch-data beauty
output: runs/beauty
data:
  path: datasets/beauty.txt
  visits: false
model:
  dim: 256
  blocks: 2
  heads: 2
  max_len: 50
  attention: hstu
  conv: {width: 4}
  ffn: 0
  dropout: 0.6
  input_dropout_ratio: 1
  cosine: 0.06
  time: {anchor: none}
  repeats: false
loss:
  top: {weight: 1, window: 16, head: shared}
train:
  epochs: 30
  batch_tokens: 1600
  lr: 2.0e-3
  weight_decay: 0.1
  seed: 1
  eval_every: 3
  refit: false
