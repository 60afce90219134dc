# The most accurate recipe for Amazon Beauty, and a start for any log of short histories.
# Get the log with: scripts/fetch-data beauty
output: runs/beauty-best
data:
  path: datasets/beauty.txt
  visits: false
model:
  dim: 256
  blocks: 2
  heads: 4
  max_len: 50
  branches: [filter, attention, ffn]
  attention: hstu
  conv: {width: 8}
  ffn: 2
  dropout: 0.63
  input_dropout_ratio: 0.8
  cosine: 0.085
  time: {anchor: none}
  repeats: false
loss:
  top: {weight: 0.6, window: 16, head: shared}
  smoothing: 0.3
train:
  epochs: 34
  batch_tokens: 1600
  lr: 2.0e-3
  weight_decay: 0.4
  seed: 1
  eval_every: 2
  refit: false
