# MovieLens 1M with a ranking head: will a user give a film four stars or more?
# docs/results.md describes the log and its two tables, which scripts/fetch-data does not download.
output: runs/ml-1m-rank
data:
  path: datasets/ml-1m-rated.csv
  visits: false
  split: {horizon: 10}
items:
  path: datasets/ml-1m-items.csv
  features: {genres: tags, year: number}
users:
  path: datasets/ml-1m-users.csv
  features: {gender: category, age: category, occupation: category}
rank:
  labels: {liked: rating >= 4}
  weight: 2
model:
  dim: 128
  blocks: 4
  heads: 4
  max_len: 200
  attention: softmax
  conv: {width: 4}
  ffn: 2
  dropout: 0.3
  time: {anchor: none}
  repeats: false
loss:
  top: {weight: 0.5, window: 16, head: shared}
train:
  epochs: 30
  batch_tokens: 8192
  lr: 4.0e-3
  weight_decay: 0.5
  seed: 1
  eval_every: 5
  refit: false
evaluation: {metric: liked/auc}
