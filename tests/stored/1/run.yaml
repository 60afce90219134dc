device: cpu
threads: 1
model: {dim: 4, blocks: 1, heads: 1, max_len: 4, ffn: 1, conv: {width: 2}}
loss: {top: {window: 2}}
train: {epochs: 6, batch_tokens: 8, lr: 0.02, eval_every: 2}
evaluation: {cutoffs: [3]}
