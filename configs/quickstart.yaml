# A small model and a short schedule, for a first look at any log. It is compiled into `reel`, where
# a sweep without a config starts from it.
output: runs/quickstart
model:
  dim: 64
  blocks: 2
  max_len: 50
  ffn: 0
  dropout: 0.2
train: {epochs: 10, batch_tokens: 1024, lr: 4.0e-3, eval_every: 2}
