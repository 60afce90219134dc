# beauty-best.yaml with the products' titles, brands and categories.
# Get the log with: scripts/fetch-data beauty
# docs/results.md describes the table of items, which that script does not download.
output: runs/beauty-features
data:
  path: datasets/beauty.txt
  visits: false
items:
  path: datasets/beauty-items.csv
  features: {brand: category, categories: tags, title: text}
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
  new_item_scale: 1.08
loss:
  top: {weight: 0.3, window: 16, head: shared}
  smoothing: 0.3
train:
  epochs: 34
  batch_tokens: 1600
  lr: 2.0e-3
  weight_decay: 0.4
  recency: 5
  seed: 1
  eval_every: 2
  refit: false
