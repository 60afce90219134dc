output: runs/recurrence
model: {dim: 64, blocks: 2, max_len: 50, branches: [recurrence, ffn], time: {anchor: none}}
loss: {terms: [focal]}
train: {epochs: 20, batch_tokens: 1024, lr: 4.0e-3}
sweep:
  grid:
    model.recurrence.state: [32, 128]
    loss.focal.power: [0, 2]
