device: cpu
data: {path: log.csv, targets: {buy: 1}}
items: {path: items.csv}
users: {path: users.csv}
model: {dim: 4, blocks: 1, heads: 1, max_len: 6, branches: [filter]}
train: {epochs: 4, batch_tokens: 12, lr: 0.02, refit: false}
