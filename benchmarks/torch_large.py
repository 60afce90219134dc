"""The blocks of configs/hstu-large.yaml in tuned PyTorch, on a GPU.

usage: torch_large.py HEADS

Attention is softmax, for which PyTorch has fused kernels. There are no embeddings and no loss.
Prints one JSON line, with the seconds of a step.
"""

import json
import sys

import torch
from torch import nn
from torch_recommender import Block, Config
from triton.testing import do_bench

BATCH, LENGTH, DIM, BLOCKS = 32, 4096, 1024, 8


def time_step(heads: int) -> float:
    config = Config(dim=DIM, heads=heads, max_len=LENGTH, attention="softmax", conv="none")
    blocks = nn.ModuleList(Block(config) for _ in range(BLOCKS)).cuda()
    compiled = [torch.compile(block, dynamic=False) for block in blocks]
    optimizer = torch.optim.AdamW(blocks.parameters(), 1e-4, fused=True)
    rows = torch.randn(BATCH, LENGTH, DIM, device="cuda", dtype=torch.bfloat16)

    def step() -> None:
        optimizer.zero_grad()
        x = rows.requires_grad_()
        with torch.autocast("cuda", torch.bfloat16):
            for block in compiled:
                x = block(x, None)
        torch.autograd.backward(x, rows.detach())
        optimizer.step()

    return float(do_bench(step, warmup=300, rep=1000, return_mode="median")) / 1000


if __name__ == "__main__":
    print(json.dumps({"step_s": time_step(int(sys.argv[1]))}))
