device: cpu
data: {path: ../features/log.csv}
rank: {labels: {bought: event == buy}}
model: {dim: 4, blocks: 1, heads: 1, max_len: 6, ffn: 0}
train: {epochs: 4, batch_tokens: 12, lr: 0.02, refit: false}
