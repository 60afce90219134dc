"""Runs Reel and its peers one after the other, and prints their ratios as Markdown tables.

The peers need PyTorch, NumPy and pandas, and with --upstream also Triton and einops. Whatever
cannot run here is listed as skipped. docs/performance.md has the method.
"""

import argparse
import json
import subprocess
import sys
import tempfile
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

Record = dict[str, Any]

ROOT = Path(__file__).resolve().parent.parent

# For each group of bench_kernels.py, the filters of reel_bench. HSTU attention has no peer.
KERNELS = {
    "top_targets": ["top_targets"],
    "conv_step": ["conv_step"],
    "conv": ["conv_fwd", "conv_bwd"],
    "embeddings": ["position", "timestamp"],
    "top_loss": ["top_loss"],
    "attention": ["attention", "hstu"],
}


@dataclass(frozen=True)
class Recipe:
    # Their names in configs/ and datasets/.
    config: str
    log: str
    dim: int
    # What else makes torch_recommender.py the same model.
    peer: str


ML_1M = "blocks=3 ffn=2 cosine=0.07 dropout=0.3 anchor=none"
RECIPES = {
    "ml-100k": Recipe("ml-100k", "ml-100k.tsv", 64, "max_len=50 batch=32 cosine=0.07"),
    "ml-1m": Recipe("ml-1m", "ml-1m.txt", 128, ML_1M),
    "beauty": Recipe(
        "beauty",
        "beauty.txt",
        256,
        "max_len=50 batch=256 cosine=0.06 dropout=0.6 anchor=none top_head=shared top_weight=1",
    ),
    "ml-1m-best": Recipe(
        "ml-1m-best",
        "ml-1m.txt",
        256,
        "blocks=5 heads=4 ffn=2 cosine=0.065 dropout=0.5 anchor=none top_head=shared",
    ),
    "ml-1m-512": Recipe("ml-1m", "ml-1m.txt", 512, ML_1M),
}

LARGE = "hstu-large"
LARGE_LOG = "users=128 items=100000 every_item=true events=524672 min_len=4099 max_len=4099"
LARGE_ROWS, LARGE_LENGTH, LARGE_DIM, LARGE_BLOCKS = 131072, 4096, 1024, 8
# A block has 5 * dim^2 weights. Attention's backward pass counts as 2.5 forward ones.
LARGE_FLOP = LARGE_BLOCKS * LARGE_ROWS * LARGE_DIM * (30 * LARGE_DIM + 3.5 * 2 * LARGE_LENGTH)

GROUPS = [*KERNELS, *RECIPES, LARGE]


def run(*command: object) -> list[Record]:
    """The JSON lines that a command prints."""
    words = [str(word) for word in command]
    print("running", *words, file=sys.stderr, flush=True)
    done = subprocess.run(words, capture_output=True, text=True, check=False)
    if done.returncode != 0:
        sys.exit(f"{done.stderr.strip()}\ncompare.py: that ended with status {done.returncode}")
    return [json.loads(line) for line in done.stdout.splitlines() if line.startswith("{")]


def run_python(script: str, *arguments: object) -> list[Record]:
    return run(sys.executable, ROOT / "benchmarks" / script, *arguments)


def print_table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    for row in [header, ["---"] * len(header), *rows]:
        print("|", " | ".join(row), "|")
    print(flush=True)


def compare_kernels(groups: Sequence[str], build: Path, upstream: Path | None) -> list[str]:
    """Prints their table, and returns what was skipped."""
    ours = {
        group: [line for name in KERNELS[group] for line in run(build / "reel_bench", name)]
        for group in groups
    }
    theirs = run_python(
        "bench_kernels.py", *groups, *(["--upstream", upstream] if upstream else [])
    )
    peers = {line["case"]: line["us"] for line in theirs if "case" in line}

    def row(line: Record) -> list[str]:
        us, peer = line["us"], peers.get(line["case"])
        against = [f"{peer:.1f}", f"{peer / us:.2f}×"] if peer else ["", ""]
        return [f"`{line['case']}`", f"{us:.1f}", *against, f"{line['floor_us'] / us:.0%}"]

    lines = [line for group in groups for line in ours[group]]
    print(f"{lines[0]['card']}, which copies {lines[0]['copy_GBps']:,.0f} GB/s\n")
    header = ["case", "Reel, µs", "peer, µs", "speed-up", "of the floor"]
    print_table(header, (row(line) for line in lines if "case" in line))
    return [
        f"the peer of {line['case']}, which needs --upstream"
        for skip in theirs
        for line in ours.get(skip.get("skipped", ""), [])
        if "case" in line
    ]


def train(build: Path, config: str, log: Path, *keys: str) -> Record:
    """The metrics of a run."""
    with tempfile.TemporaryDirectory() as output:
        places = f"data.path={log}", f"output={output}"
        run(build / "reel", "train", ROOT / "configs" / f"{config}.yaml", *places, *keys)
        metrics: Record = json.loads((Path(output) / "metrics.json").read_text())
    return metrics


def compare_epochs(name: str, log: Path, build: Path, on_gpu: bool) -> list[str]:
    """The row of one recipe."""
    recipe = RECIPES[name]
    epochs, device = (7, "cuda") if on_gpu else (3, "cpu")
    keys = f"model.dim={recipe.dim}", f"train.epochs={epochs}", f"device={device}"
    metrics = train(build, recipe.config, log, *keys)
    # Each is PyTorch's faster variant on its device.
    variant = "attention=softmax" if on_gpu else "mode=eager"
    settings = f"dim={recipe.dim} {recipe.peer} mask_seen=1 {variant}"
    length = f"epochs={epochs}", f"eval_every={epochs}"
    ours = metrics["epoch_seconds"]
    peer = run_python("torch_recommender.py", log, *settings.split(), *length)[0]["epoch_s"]
    times = [f"{ours:.3g}", f"{peer:.3g}", f"{peer / ours:.2f}×"]
    return [f"`{recipe.config}`", str(recipe.dim), metrics["device"], *times]


def compare_large_steps(build: Path) -> None:
    """Prints their table."""

    def row(log: Path, heads: int) -> list[str]:
        metrics = train(build, LARGE, log, f"model.heads={heads}", "train.epochs=7", "device=cuda")
        ours = metrics["epoch_seconds"] / metrics["steps_per_epoch"]
        peer = run_python("torch_large.py", heads)[0]["step_s"]
        rate = f"{LARGE_FLOP / ours / 1e12:.0f}"
        times = [f"{1000 * ours:.0f}", rate, f"{1000 * peer:.0f}", f"{peer / ours:.2f}×"]
        return [f"`{LARGE}`, {heads} heads", str(LARGE_DIM), metrics["device"], *times]

    with tempfile.NamedTemporaryFile(suffix=".csv") as log:
        subprocess.run([build / "reel", "generate", *LARGE_LOG.split()], stdout=log, check=True)
        rows = [row(Path(log.name), heads) for heads in (4, 8)]
    print_table(["step", "dim", "device", "Reel, ms", "TFLOP/s", "PyTorch, ms", "speed-up"], rows)


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("groups", nargs="*", help=f"any of {', '.join(GROUPS)}; by default all")
    parser.add_argument("--upstream", type=Path, help="the folder of the three upstream files")
    parser.add_argument("--datasets", type=Path, default=ROOT / "datasets", help="of fetch-data")
    parser.add_argument("--build", type=Path, default=ROOT / "build", help="of Reel's programs")
    arguments = parser.parse_args()
    for group in set(arguments.groups) - set(GROUPS):
        parser.error(f"there is no group {group}; there are {', '.join(GROUPS)}")
    if not (arguments.build / "reel").is_file():
        parser.error(f"{arguments.build} has no program reel; run scripts/build")
    if arguments.upstream and not (arguments.upstream / "seq_to_top.py").is_file():
        parser.error(f"{arguments.upstream} lacks the files that docs/upstream.md lists")
    return arguments


def main() -> None:
    arguments = parse_arguments()
    groups = arguments.groups or GROUPS
    probe = "import json, torch; print(json.dumps({'gpu': torch.cuda.is_available()}))"
    on_gpu = run(sys.executable, "-c", probe)[0]["gpu"]
    skipped, epochs = [], []

    kernels = [group for group in groups if group in KERNELS]
    if not on_gpu:
        skipped += [f"{group}, which needs a GPU" for group in kernels]
    elif kernels:
        skipped += compare_kernels(kernels, arguments.build, arguments.upstream)

    for name in (group for group in groups if group in RECIPES):
        log = arguments.datasets / RECIPES[name].log
        if not on_gpu and name != "ml-100k":
            skipped.append(f"{name}, which needs a GPU")
        elif not log.is_file():
            skipped.append(f"{name}, which needs {log}: run scripts/fetch-data {log.stem}")
        else:
            epochs.append(compare_epochs(name, log, arguments.build, on_gpu))
    if epochs:
        print_table(["epoch", "dim", "device", "Reel, s", "PyTorch, s", "speed-up"], epochs)
    if LARGE in groups and on_gpu:
        compare_large_steps(arguments.build)
    elif LARGE in groups:
        skipped.append(f"{LARGE}, which needs a GPU")
    for what in skipped:
        print(f"Skipped {what}.")


if __name__ == "__main__":
    main()
