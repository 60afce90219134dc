"""Writes kernels.md from the measurements in figures/, and can take those afresh.

A file of figures has a JSON line for the device, and then one for each case with the columns that
compare.py prints. Measuring on a GPU needs the same packages as compare.py.
"""

import argparse
import json
import statistics
import sys
from collections.abc import Iterable, Sequence
from pathlib import Path

from compare import KERNELS, ROOT, Record, run, run_python

FIGURES = ROOT / "benchmarks" / "figures"
PAGE = ROOT / "benchmarks" / "kernels.md"

# For each group of KERNELS, its heading and what its cases are compared with.
SECTIONS = {
    "top_targets": ("Dense token-order targets", "The peer is the upstream kernel."),
    "conv_step": ("One step of the convolution", "The peer is the upstream kernel."),
    "conv": ("The convolution over whole sequences", "The peer is `torch.compile`."),
    "embeddings": (
        "Position and time embeddings",
        "The peers are the upstream kernels. For the timestamp op, upstream sorts in its forward\n"
        "pass and Reel in its backward pass, so compare the sums of the two.",
    ),
    "top_loss": (
        "The token-order loss, forward and backward",
        "The peer is upstream's dense targets, followed by a compiled ListNet loss.",
    ),
    "attention": (
        "Attention",
        "The peer is PyTorch's fused softmax attention, which at a length of 4,096 is cuDNN's.\n"
        "The `hstu` and `zipf` cases have none.",
    ),
}

INTRODUCTION = """\
# Kernel times

<!-- kernel_tables.py writes this file. Edit that script, or measure again. -->

These tables compare each kernel with a peer and with its floor, which is the time that the
hardware needs just to move the case's data or to do its matrix products. At 100% a kernel is as
fast as that. [Performance](../docs/performance.md#how-kernels-are-timed) gives the method, and
[upstream](../docs/upstream.md) means the Triton kernels whose results Reel reproduces.

```sh
python3 benchmarks/kernel_tables.py --measure gpu --upstream FOLDER
python3 benchmarks/kernel_tables.py --measure cpu
```

A case's name gives its shape: `B` sequences of length `T`, or `N` rows in all, with `D` channels,
`H` heads, `V` items and a window or width of `W`. In attention, `D` is the size of one head.
Three jagged shapes have names:

| name | sequences | longest | rows | channels |
| --- | --- | --- | --- | --- |
| `small` | 128 | 200 | 12,960 | 64 |
| `medium` | 512 | 1,024 | 253,696 | 256 |
| `long` | 32 | 8,192 | 126,768 | 512 |

In these and in the `jagged` cases, sequence `b` has `1 + b · 7919 mod longest` rows.
A `zipf` case has `B · T` rows, in sequences whose length is `n` with a chance in proportion to
`1 / n`, up to `T`. A `bias` case has the relative bias by distance and by time."""

CPU_PREFIXES = ("cpu/", "cpu/bf16/")
CPU_CASES = ("conv", "position_fwd", "timestamp_fwd")
CPU_REPEATS = 3


def measure_gpu(build: Path, upstream: Path) -> list[Record]:
    names = [name for group in KERNELS.values() for name in group]
    ours = [line for name in names for line in run(build / "reel_bench", name)]
    theirs = run_python("bench_kernels.py", *KERNELS, "--upstream", upstream)
    peers = {line["case"]: line["us"] for line in theirs if "case" in line}

    def figures(line: Record) -> Record:
        case, us = line["case"], line["us"]
        peer = peers.get(case)
        against = {"peer_us": peer, "speed_up": round(peer / us, 2)} if peer else {}
        return {"case": case, "us": us, **against, "of_floor": round(line["floor_us"] / us, 2)}

    return [ours[0], *(figures(line) for line in ours if "case" in line)]


def measure_cpu(build: Path) -> list[Record]:
    filters = [prefix + name for prefix in CPU_PREFIXES for name in CPU_CASES] * CPU_REPEATS
    lines = [line for name in filters for line in run(build / "reel_bench", name)]
    shares: dict[str, list[float]] = {}
    for line in lines:
        if "case" in line:
            shares.setdefault(line["case"], []).append(line["floor_us"] / line["us"])
    medians = {case: round(statistics.median(runs), 2) for case, runs in shares.items()}
    return [lines[0], *({"case": case, "of_floor": share} for case, share in medians.items())]


def read(device: str) -> list[Record]:
    return [json.loads(line) for line in (FIGURES / f"{device}.jsonl").read_text().splitlines()]


def table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    return "\n".join(f"| {' | '.join(row)} |" for row in [header, ["---"] * len(header), *rows])


def describe(device: Record) -> str:
    return f"{device['card']}, with a copy rate of {device['copy_GBps']:,.0f} GB/s."


def gpu_paragraphs(device: Record, *cases: Record) -> list[str]:
    def row(case: Record) -> list[str]:
        against = ["", ""]
        if "peer_us" in case:
            against = [f"{case['peer_us']:.1f}", f"{case['speed_up']:.2f}×"]
        return [f"`{case['case']}`", f"{case['us']:.1f}", *against, f"{case['of_floor']:.0%}"]

    header = ["case", "Reel, µs", "peer, µs", "speed-up", "of the floor"]
    paragraphs = ["## On a GPU", f"{describe(device)} Values are bf16, and dense targets f16."]
    for group, names in KERNELS.items():
        heading, note = SECTIONS[group]
        rows = (row(case) for case in cases if case["case"].startswith(tuple(names)))
        paragraphs += [f"### {heading}", note, table(header, rows)]
    return paragraphs


def cpu_paragraphs(device: Record, *cases: Record) -> list[str]:
    shares = {case["case"]: f"{case['of_floor']:.0%}" for case in cases}
    f32, bf16 = CPU_PREFIXES
    names = [case.removeprefix(bf16) for case in shares if case.startswith(bf16)]
    rows = ([f"`{name}`", shares[f32 + name], shares[bf16 + name]] for name in names)
    return [
        "## On the CPU",
        f"{describe(device)} Each figure is the median of {CPU_REPEATS} runs.",
        table(["case", "of the floor, in f32", "in bf16"], rows),
    ]


def render() -> str:
    paragraphs = [INTRODUCTION, *gpu_paragraphs(*read("gpu")), *cpu_paragraphs(*read("cpu"))]
    return "\n\n".join(paragraphs) + "\n"


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    action = parser.add_mutually_exclusive_group()
    action.add_argument("--measure", choices=["gpu", "cpu"], help="replace that device's figures")
    action.add_argument("--check", action="store_true", help="fail if kernels.md is out of date")
    parser.add_argument("--upstream", type=Path, help="the folder of the three upstream files")
    parser.add_argument("--build", type=Path, default=ROOT / "build", help="of Reel's programs")
    arguments = parser.parse_args()
    if arguments.measure and not (arguments.build / "reel_bench").is_file():
        parser.error(f"{arguments.build} has no program reel_bench; run scripts/build")
    if arguments.measure == "gpu" and not arguments.upstream:
        parser.error("--measure gpu needs --upstream, or most cases would lose their peers")
    return arguments


def main() -> None:
    arguments = parse_arguments()
    if arguments.measure:
        if arguments.measure == "gpu":
            lines = measure_gpu(arguments.build, arguments.upstream)
        else:
            lines = measure_cpu(arguments.build)
        text = "".join(f"{json.dumps(line)}\n" for line in lines)
        (FIGURES / f"{arguments.measure}.jsonl").write_text(text)
    if not arguments.check:
        PAGE.write_text(render(), encoding="utf-8")
    elif PAGE.read_text(encoding="utf-8") != render():
        sys.exit(f"{PAGE} is out of date; run benchmarks/kernel_tables.py")


if __name__ == "__main__":
    main()
