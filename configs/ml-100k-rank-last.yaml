# MovieLens 100K with a ranking head in HSTU's layout: a few candidates end each crop, and positions
# and times count back from them. Get the log with: scripts/fetch-data ml-100k
# With rank.layout=interleaved it is the other side of the comparison in docs/results.md.
output: runs/ml-100k-rank-last
data:
  path: datasets/ml-100k.tsv
  visits: false
  split: {horizon: 10}
rank:
  labels: {liked: rating >= 4}
  layout: last
model:
  dim: 64
  blocks: 2
  heads: 2
  max_len: 50
  attention: softmax
  conv: {width: 4}
  ffn: 0
  dropout: 0.2
  input_dropout_ratio: 1
  time: {anchor: request}
  repeats: false
loss:
  top: {weight: 0.5, window: 16, head: own}
train:
  epochs: 60
  batch_tokens: 1536
  lr: 2.0e-3
  weight_decay: 0.1
  seed: 1
  eval_every: 5
  refit: false
evaluation: {metric: liked/auc}
