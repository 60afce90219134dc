"""Reel's recommender in tuned PyTorch: the peer for speed, and the oracle for quality.

usage: torch_recommender.py LOG [key=value]...     (keys: see Config)

LOG is a table whose first two columns are user and item and whose last is the timestamp, or a .txt
of `user item item ...` lines. It may be gzipped. The protocol is Reel's, except that users with
under three events are dropped and seen items are always left out of the ranking.

Prints one JSON line: test metrics at the best validation epoch, and seconds per training epoch.
On a GPU the step is bf16, compiled, and replayed as one CUDA graph over data held on the card.
"""

import dataclasses
import gzip
import json
import math
import sys
import time
from typing import Any

import numpy as np
import pandas as pd
import torch
import torch.nn.functional as F
from torch import Tensor, nn

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"


@dataclasses.dataclass
class Config:
    dim: int = 64
    blocks: int = 2
    heads: int = 2
    max_len: int = 200
    attention: str = "hstu"  # hstu | softmax | none
    bias: str = "none"  # relative attention bias: none | position | time (position and time)
    conv: str = "block"  # none | block (a branch of its own) | value (on attention's) | static
    conv_width: int = 4
    ffn: int = 0  # width of a SwiGLU branch, in multiples of dim
    anchor: str = "previous"  # time embedding: none | last (upstream's) | previous | request
    time_fn: str = "log"
    top_weight: float = 0.5
    top_window: int = 16
    top_temperature: float = 1.0
    top_head: str = "own"  # own: a projection of its own | shared: the next-item scores
    mask_seen: int = 0  # 1: items earlier in the window are left out of the training softmax
    cosine: float = 0.0  # temperature of cosine scores; 0 for plain dot products
    dropout: float = 0.2
    windows: str = "all"  # all: random crops of whole histories | last: the latest events
    batch: int = 128
    epochs: int = 100
    lr: float = 2e-3
    weight_decay: float = 0.1
    eval_every: int = 5
    mode: str = "tuned"  # tuned | eager
    seed: int = 1


def time_bucket(gap: Tensor, fn: str) -> Tensor:
    gap = gap.float().clamp(min=1e-6)
    return ((gap / 60).sqrt() if fn == "sqrt" else (gap + 1).log() * 3).long().clamp(0, 2048)


class DynamicConv(nn.Module):
    def __init__(self, c: Config) -> None:
        super().__init__()
        self.width, self.static = c.conv_width, c.conv == "static"
        self.reduce, self.expand = (
            nn.Linear(c.dim, c.dim // 4, bias=False),
            nn.Linear(c.dim // 4, c.dim * self.width),
        )
        nn.init.zeros_(self.expand.weight)
        nn.init.uniform_(self.expand.bias, -(self.width**-0.5), self.width**-0.5)

    def forward(self, x: Tensor, source: Tensor) -> Tensor:
        flat = self.expand.bias if self.static else self.expand(F.silu(self.reduce(source)))
        kernels, padded = flat.unflatten(-1, (-1, self.width)), F.pad(x, (0, 0, self.width - 1, 0))
        return F.silu(
            sum(padded[:, w : w + x.shape[1]] * kernels[..., w] for w in range(self.width))
        )


class Block(nn.Module):
    def __init__(self, c: Config) -> None:
        super().__init__()
        self.c = c
        self.uvqk, self.out = nn.Linear(c.dim, 4 * c.dim, bias=False), nn.Linear(c.dim, c.dim)
        nn.init.normal_(self.uvqk.weight, std=0.02)
        self.by_position, self.by_time = (
            nn.Parameter(torch.randn(n) * 0.02) for n in (c.max_len, 129)
        )
        if c.conv != "none":
            self.conv, self.conv_out = DynamicConv(c), nn.Linear(c.dim, c.dim)
        if c.ffn:
            self.up, self.down = (
                nn.Linear(c.dim, 2 * c.ffn * c.dim),
                nn.Linear(c.ffn * c.dim, c.dim),
            )

    def attend(self, q: Tensor, k: Tensor, v: Tensor, pair_buckets: Tensor) -> Tensor:
        c, steps = self.c, torch.arange(q.shape[1], device=q.device)
        q, k, v = (t.unflatten(-1, (c.heads, -1)).transpose(1, 2) for t in (q, k, v))
        if c.attention == "softmax":
            return (
                F.scaled_dot_product_attention(q, k, v, is_causal=True).transpose(1, 2).flatten(2)
            )
        back, scores = steps[:, None] - steps, q @ k.mT
        if c.bias != "none":
            scores = scores + self.by_position[back.clamp(min=0)]
        if c.bias == "time":
            scores = scores + self.by_time.expand(*pair_buckets.shape[:2], -1).gather(
                2, pair_buckets
            ).unsqueeze(1)
        return ((F.silu(scores) * (back >= 0) / c.max_len) @ v).transpose(1, 2).flatten(2)

    def norm(self, x: Tensor) -> Tensor:
        return F.layer_norm(x, (self.c.dim,), eps=1e-6)

    def drop(self, x: Tensor) -> Tensor:
        return F.dropout(x, self.c.dropout, self.training)

    def forward(self, x: Tensor, pair_buckets: Tensor) -> Tensor:
        c, norm, drop = self.c, self.norm, self.drop
        if c.conv in ("block", "static"):
            n = norm(x)
            x = x + self.conv_out(drop(self.conv(n, n)))
        if c.attention != "none":
            n = norm(x)
            u, v, q, k = F.silu(self.uvqk(n)).chunk(4, -1)
            v = self.conv(v, n) if c.conv == "value" else v
            x = x + self.out(drop(u * norm(self.attend(q, k, v, pair_buckets))))
        if c.ffn:
            gate, value = self.up(norm(x)).chunk(2, -1)
            x = x + self.down(drop(F.silu(gate) * value))
        return x


class Recommender(nn.Module):
    def __init__(self, c: Config, items: int) -> None:
        super().__init__()
        self.c, self.count = c, items
        self.items = nn.Parameter(torch.randn(-(-items // 64) * 64, c.dim) * 0.02)
        self.positions, self.times = (
            nn.Parameter(torch.randn(n, c.dim) * 0.02) for n in (c.max_len + 1, 2049)
        )
        self.blocks = nn.ModuleList(Block(c) for _ in range(c.blocks))
        self.norm, self.top_head = nn.LayerNorm(c.dim), nn.Linear(c.dim, c.dim)

    def encode(self, ids: Tensor, times: Tensor, lengths: Tensor) -> Tensor:
        """ids [B, N]; times [B, N + 1], where times[:, i + 1] is when row i is asked for."""
        c, steps = self.c, torch.arange(ids.shape[1], device=ids.device)
        now, request = times[:, :-1], times[:, 1:]
        x = F.embedding(ids, self.items) * c.dim**0.5
        x = x + (
            F.embedding((lengths[:, None] - steps).clamp(min=0), self.positions)
            if c.anchor == "last"
            else self.positions[: len(steps)]
        )
        if c.anchor != "none":
            gap = {
                "last": lambda: now.gather(1, lengths[:, None] - 1) - now,
                "request": lambda: request - now,
                "previous": lambda: now - torch.cat([now[:, :1], now[:, :-1]], 1),
            }[c.anchor]()
            x = x + F.embedding(time_bucket(gap, c.time_fn), self.times)
        pairs = None
        if c.bias == "time":
            asked = request if c.anchor == "request" else now
            pairs = (
                ((asked[:, :, None] - now[:, None]).abs().clamp(min=1).float().log() / 0.301)
                .long()
                .clamp(max=128)
            )
        x = F.dropout(x, c.dropout, self.training)
        for block in self.blocks:
            x = block(x, pairs)
        return self.norm(x)

    def scores(self, h: Tensor) -> Tensor:
        items = self.items
        if self.c.cosine:
            h, items = F.normalize(h, dim=-1) / self.c.cosine, F.normalize(items, dim=-1)
        return (
            (h @ items.T)
            .float()
            .masked_fill(torch.arange(len(items), device=h.device) >= self.count, -1e9)
        )

    def forward(
        self, ids: Tensor, times: Tensor, lengths: Tensor, ahead: Tensor, capacity: int
    ) -> Tensor:
        """ids [B, N + top_window]; `ahead` counts each row's ids that are training events.
        The loss sees `capacity` positions, live ones first, so that padding costs no logits."""
        c, steps = self.c, torch.arange(self.c.max_len, device=ids.device)
        ends, slots = lengths.cumsum(0), torch.arange(capacity, device=ids.device)
        row, live = (slots[:, None] >= ends).sum(1).clamp(max=len(ids) - 1), slots < ends[-1]
        step = (slots - (ends - lengths)[row]) * live
        h = self.encode(ids[:, : c.max_len], times[:, : c.max_len + 1], lengths).flatten(0, 1)
        h = h.gather(0, torch.where(live, row * c.max_len + step, slots)[:, None].expand(-1, c.dim))
        first = ids.new_full((len(ids), len(self.items)), c.max_len)
        if c.mask_seen:
            first = first.scatter_reduce(1, ids[:, : c.max_len], steps.expand(len(ids), -1), "amin")
        seen = first[row] <= step[:, None]

        def log_p(state: Tensor) -> Tensor:
            scores = self.scores(state)
            return (scores.masked_fill(seen, -1e4) if c.mask_seen else scores).log_softmax(-1)

        distance = torch.arange(c.top_window, device=ids.device)
        future, next_item = ids[row[:, None], step[:, None] + 1 + distance], log_p(h)
        loss = -next_item.gather(1, future[:, :1]).squeeze(1)
        if c.top_weight:
            repeat = (
                (future[..., None] == future[..., None, :]) & (distance[:, None] > distance)
            ).any(-1)
            gone = repeat | (step[:, None] + 1 + distance >= ahead[row, None])
            target = (-distance / c.top_temperature).masked_fill(gone, -1e9).softmax(-1)
            order = next_item if c.top_head == "shared" else log_p(self.top_head(h))
            loss = loss - c.top_weight * (target * order.gather(1, future)).sum(-1)
        return (loss * live).sum() / live.sum()


def read_events(path: str) -> pd.DataFrame:
    if ".txt" in path:
        with (gzip.open if path.endswith(".gz") else open)(path, "rt") as lines:
            rows = [
                (int(user), item, 0) for user, *items in map(str.split, lines) for item in items
            ]
        return pd.DataFrame(rows, columns=["user", "item", "timestamp"])
    frame = pd.read_csv(path, sep="\t" if ".inter" in path or ".tsv" in path else ",")
    return frame.iloc[:, [0, 1, -1]].set_axis(["user", "item", "timestamp"], axis=1)


class Log:
    def __init__(self, path: str) -> None:
        frame = read_events(path).sort_values(["user", "timestamp"], kind="stable")
        frame = frame[frame.groupby("user").item.transform("size") >= 3]
        users, items = pd.factorize(frame.user)[0], pd.factorize(frame.item)[0]
        self.count, self.sizes = int(items.max()) + 1, np.bincount(users)
        self.starts = np.cumsum(self.sizes) - self.sizes
        self.users, self.items, self.times = (
            torch.tensor(a, device=DEVICE) for a in (users, items, frame.timestamp.values)
        )

    def rows(self, first: Tensor, width: int) -> tuple[Tensor, Tensor]:
        index = (first[:, None] + torch.arange(width, device=DEVICE)).clamp(max=len(self.items) - 1)
        return self.items[index], self.times[index]

    def windows(self, c: Config, rng: np.random.Generator) -> Tensor:
        """An epoch of (first event, inputs, training events from the first on), by batch."""
        inputs = self.sizes - 3
        user = np.repeat(
            np.arange(len(inputs)), -(-inputs // c.max_len) if c.windows == "all" else inputs > 0
        )
        slack = np.maximum(inputs[user] - c.max_len, 0)
        shift = (
            slack
            if c.windows == "last"
            else rng.integers(-c.max_len // 2, slack + c.max_len // 2 + 1).clip(0, slack)
        )
        plan = np.stack(
            [
                self.starts[user] + shift,
                np.minimum(inputs[user], c.max_len),
                inputs[user] + 1 - shift,
            ],
            1,
        )
        plan = np.resize(rng.permutation(plan), (-(-len(plan) // c.batch) * c.batch, 3))
        return torch.tensor(plan, device=DEVICE).view(-1, c.batch, 3)


@torch.no_grad()
def evaluate(model: Recommender, log: Log, held_out: int) -> dict[str, float]:
    model.eval()
    starts, target = (
        torch.tensor(a, device=DEVICE) for a in (log.starts, log.starts + log.sizes - held_out)
    )
    seen = torch.zeros(len(starts), len(model.items), dtype=torch.bool, device=DEVICE)
    past = torch.arange(len(log.items), device=DEVICE) < target[log.users]
    seen[log.users[past], log.items[past]] = True
    ranks = []
    for users in torch.arange(len(starts), device=DEVICE).split(2048 if DEVICE == "cuda" else 256):
        lengths = (target - starts)[users].clamp(max=model.c.max_len)
        ids, times = log.rows(target[users] - lengths, model.c.max_len + 1)
        scores = model.scores(
            model.encode(ids[:, :-1], times, lengths)[torch.arange(len(users)), lengths - 1]
        )
        scores = scores.masked_fill(seen[users], -1e9)
        ranks.append((~(scores < scores.gather(1, log.items[target[users], None]))).sum(1))
    rank = torch.cat(ranks).float()
    model.train()
    return {
        "hr@10": round((rank <= 10).float().mean().item(), 4),
        "ndcg@10": round(((rank <= 10) / (rank + 1).log2()).mean().item(), 4),
    }


def train(c: Config, log: Log) -> dict[str, Any]:
    torch.manual_seed(c.seed)
    torch.set_float32_matmul_precision("high" if DEVICE == "cuda" else "highest")
    rng, model, gpu = (
        np.random.default_rng(c.seed),
        Recommender(c, log.count).to(DEVICE),
        DEVICE == "cuda",
    )
    graphed, lr = gpu and c.mode == "tuned", torch.zeros((), device=DEVICE)
    groups = [
        {"params": [p for p in model.parameters() if p.dim() > 1]},
        {"params": [p for p in model.parameters() if p.dim() == 1], "weight_decay": 0.0},
    ]
    optimizer = torch.optim.AdamW(
        groups, lr, (0.9, 0.98), weight_decay=c.weight_decay, fused=True, capturable=graphed
    )
    forward = torch.compile(model, dynamic=False) if c.mode == "tuned" else model
    batch, rehearsal = log.windows(c, rng)[0].clone(), np.random.default_rng(c.seed)
    fullest = max(int(log.windows(c, rehearsal)[..., 1].sum(1).max()) for _ in range(c.epochs + 1))
    capacity = min(-(-fullest // 64) * 64, c.batch * c.max_len)

    def step() -> None:
        optimizer.zero_grad()
        with torch.autocast(DEVICE, torch.bfloat16, enabled=gpu):
            loss = forward(
                *log.rows(batch[:, 0], c.max_len + c.top_window),
                batch[:, 1].clone(),
                batch[:, 2].clone(),
                capacity,
            )
        loss.backward()
        optimizer.step()

    began = time.perf_counter()
    if graphed:
        graph, stream = torch.cuda.CUDAGraph(), torch.cuda.Stream()
        stream.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(stream):
            step()
            step()
        torch.cuda.synchronize()
        with torch.cuda.graph(graph, stream=stream):
            step()
        step = graph.replay
    else:
        step()
    result: dict[str, Any] = {
        "warm_up_s": round(time.perf_counter() - began, 1),
        "validation": {"ndcg@10": -1},
    }
    epoch_times = []
    for epoch in range(1, c.epochs + 1):
        began, plan = time.perf_counter(), log.windows(c, rng)
        for i, rows in enumerate(plan):
            done = (epoch - 1 + (i + 1) / len(plan)) / c.epochs
            lr.fill_(c.lr * min(done / 0.02, 0.5 + 0.5 * math.cos(math.pi * done)))
            batch.copy_(rows)
            step()
        tokens = int(plan[..., 1].sum())  # waits for the device
        epoch_times.append(time.perf_counter() - began)
        if epoch % c.eval_every == 0 or epoch == c.epochs:
            validation = evaluate(model, log, 2)
            if validation["ndcg@10"] > result["validation"]["ndcg@10"]:
                result.update(validation=validation, test=evaluate(model, log, 1), best_epoch=epoch)
    return {
        **result,
        "epoch_s": round(float(np.median(epoch_times)), 4),
        "steps": len(plan),
        "tokens": tokens,
        "capacity": capacity,
    }


if __name__ == "__main__":
    given = dict(argument.split("=") for argument in sys.argv[2:])
    config = Config(**{key: type(getattr(Config, key))(value) for key, value in given.items()})
    print(
        json.dumps({"config": " ".join(sys.argv[1:]), **train(config, Log(sys.argv[1]))}),
        flush=True,
    )
