# A large HSTU for measuring speed: 8 blocks of 1,024 values, on 32 histories of 4,096 events a step.
# It needs a GPU with 40 GB. Make its log with:
#   reel generate users=128 items=100000 every_item=true events=524672 min_len=4099 max_len=4099 > datasets/hstu-large.csv
output: runs/hstu-large
data:
  path: datasets/hstu-large.csv
  visits: false
  exclude_seen: false
model:
  dim: 1024
  blocks: 8
  heads: 4
  max_len: 4096
  branches: [attention]
  attention: hstu
  dropout: 0.2
  input_dropout_ratio: 1
  cosine: 0.07
  time: {anchor: none}
  repeats: false
loss:
  top: {weight: 0}
  negatives: {count: 128}
train:
  epochs: 10
  batch_tokens: 131072
  lr: 3.0e-4
  weight_decay: 0.1
  seed: 1
  eval_every: 10
  refit: false
