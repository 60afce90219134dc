# The most accurate recipe for MovieLens 1M, and a start for any log of long histories.
# Get the log with: scripts/fetch-data ml-1m
output: runs/ml-1m-best
data:
  path: datasets/ml-1m.txt
  visits: false
model:
  dim: 256
  blocks: 5
  heads: 4
  max_len: 200
  attention: softmax
  conv: {width: 4}
  ffn: 2
  dropout: 0.5
  input_dropout_ratio: 0.7
  cosine: 0.065
  time: {anchor: none}
  repeats: false
loss:
  top: {weight: 0.5, window: 16, head: shared}
train:
  epochs: 100
  batch_tokens: 17408
  lr: 3.0e-3
  weight_decay: 0.9
  recency: 50
  seed: 1
  eval_every: 10
  refit: false
