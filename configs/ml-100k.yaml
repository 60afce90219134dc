# MovieLens 100K, small enough for a CPU. Get the log with: scripts/fetch-data ml-100k
output: runs/ml-100k
data:
  path: datasets/ml-100k.tsv
  visits: false
model:
  dim: 64
  blocks: 2
  heads: 2
  max_len: 50
  attention: hstu
  conv: {width: 4}
  ffn: 0
  dropout: 0.2
  input_dropout_ratio: 1
  cosine: 0.07
  time: {anchor: previous}
  repeats: false
loss:
  top: {weight: 0.5, window: 16, head: own}
train:
  epochs: 20
  batch_tokens: 1536
  lr: 2.0e-3
  weight_decay: 0.1
  seed: 1
  eval_every: 5
  refit: false
