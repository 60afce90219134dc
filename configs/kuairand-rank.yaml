# KuaiRand's short videos with a ranking head: will a user watch one for long, and like it?
# docs/results.md describes the log and its two tables, which scripts/fetch-data does not download.
output: runs/kuairand-rank
data:
  path: datasets/kuairand-views.csv
  visits: false
  split: {horizon: 5}
items:
  path: datasets/kuairand-items.csv
  features:
    author_id: category
    music_id: category
    music_type: category
    server_height: category
    server_width: category
    tag: tags
    upload_dt: category
    upload_type: category
    video_duration: number
    video_type: category
users:
  path: datasets/kuairand-users.csv
  features:
    fans_user_num_range: category
    follow_user_num_range: category
    friend_user_num_range: category
    is_video_author: category
    onehot_feat0: category
    onehot_feat1: category
    register_days_range: category
    user_active_degree: category
rank:
  labels: {long_view: long_view > 0, like: is_like > 0}
  weight: 4
  reach: 2
model:
  dim: 128
  blocks: 4
  heads: 8
  max_len: 100
  branches: [filter, attention, ffn]
  attention: softmax
  conv: {width: 8}
  ffn: 2
  dropout: 0.4
  input_dropout_ratio: 0.7
  cosine: 0.045
  prior: 0.5
  id_events: 10
  time: {anchor: none}
  repeats: false
loss:
  top: {weight: 1, window: 16, head: own}
train:
  epochs: 14
  batch_tokens: 4096
  lr: 5.0e-3
  weight_decay: 0.8
  groups:
    items: {match: [items], weight_decay: 2}
  recency: 10
  seed: 1
  eval_every: 7
  refit: false
evaluation: {metric: long_view/auc}
