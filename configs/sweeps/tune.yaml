# A first search for any log, over the keys that matter most. docs/tuning.md says how to go on.
output: runs/tune
data: {visits: auto}
model: {repeats: auto}
train: {eval_every: 4, refit: true}
sweep:
  base: configs/beauty-best.yaml
  random:
    model.dropout: {from: 0.2, to: 0.7}
    model.cosine: {from: 0.05, to: 0.1}
    train.lr: {from: 1.0e-3, to: 5.0e-3, scale: log}
    train.weight_decay: {from: 0.1, to: 1, scale: log}
  draws: 24
