output: runs/kuairand-rank
data:
  path: datasets/kuairand-views.csv
  visits: false
  split: {horizon: 5}
rank:
  labels: {long_view: long_view > 0, like: is_like > 0}
model:
  dim: 64
  blocks: 2
  heads: 2
  max_len: 100
  attention: softmax
  dropout: 0.3
  time: {anchor: none}
  repeats: false
loss:
  top: {weight: 0}
train:
  epochs: 6
  batch_tokens: 8192
  eval_every: 1
  refit: false
evaluation: {metric: long_view/auc}
