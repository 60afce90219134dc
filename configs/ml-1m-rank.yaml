output: runs/ml-1m-rank
data:
  path: datasets/ml-1m-ratings.csv
  visits: false
  split: {horizon: 10}
rank:
  labels: {liked: rating >= 4}
model:
  dim: 128
  blocks: 3
  heads: 2
  max_len: 200
  attention: softmax
  dropout: 0.3
  time: {anchor: none}
  repeats: false
loss:
  top: {weight: 0.5, window: 16, head: shared}
train:
  epochs: 20
  batch_tokens: 8192
  eval_every: 2
  refit: false
evaluation: {metric: liked/auc}
