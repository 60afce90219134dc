# What the token-order loss is worth for recall of the next ten events.
output: runs/ablation/next-ten
data:
  split: {horizon: 10}
sweep:
  base: configs/ml-1m.yaml
  variants:
    no token-order loss: {loss.top.weight: 0}
    own head: {loss.top: {weight: 0.5, head: own}}
    shared head: {loss.top: {weight: 0.5, head: shared}}
    heavy shared head: {loss.top: {weight: 4, head: shared}}
  seeds: [1, 2, 3]
  stop: {share: 0}
