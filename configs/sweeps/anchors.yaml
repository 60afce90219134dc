# What times are worth, on a log that has them.
output: runs/ablation/anchors
data:
  path: datasets/ml-1m-ratings.dat
sweep:
  base: configs/ml-1m.yaml
  grid:
    model.time.anchor: [none, previous, request]
  seeds: [1, 2, 3]
  stop: {share: 0}
