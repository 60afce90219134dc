# What each part of a recipe is worth. scripts/ablate runs it on the reference recipes.
output: runs/ablation/parts
sweep:
  base: configs/ml-1m.yaml
  variants:
    reference: {}
    no convolution: {model.conv.width: 0}
    static convolution: {model.conv.kernels: static}
    no token-order loss: {loss.top.weight: 0}
    seen items not masked: {loss.exclude_seen: false}
  seeds: [1, 2, 3]
  stop: {share: 0}
