device: cpu
threads: 1
model: {dim: 4, blocks: 1, heads: 1, max_len: 4, ffn: 1, conv: {width: 2}, prior: 0.5}
loss: {top: {window: 2}}
train: {epochs: 6, batch_tokens: 8, lr: 0.02, eval_every: 6, half_life: 0.5}
evaluation: {cutoffs: [3]}
