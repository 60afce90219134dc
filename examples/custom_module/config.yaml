output: runs/gated_mean
model:
  dim: 32
  blocks: 1
  max_len: 50
  branches: [conv, gated_mean]
train: {epochs: 3, batch_tokens: 512, lr: 1.0e-2}
