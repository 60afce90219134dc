"""Trains on synthetic logs of growing size, and prints the time and memory as Markdown tables.

It needs a GPU with 16 GiB, and 30 GB of disk. docs/scale.md has the method.
"""

import argparse
import json
import multiprocessing
import os
import random
import re
import shutil
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
TRAINING = "model.time.anchor=previous train.epochs=3 loss.softmax=sampled data.exclude_seen=true"
ROWS_AT_ONCE = 50_000


@dataclass(frozen=True)
class Case:
    size: int
    # Keys of `reel generate`, and of `reel train` beside TRAINING.
    log: str
    keys: str = ""
    # Whether a table describes its items.
    has_features: bool = False


CATALOGUES = {
    n: f"events=24000000 items={n} every_item=true max_len=2000 length_skew=1.5"
    for n in (100_000, 10_000_000)
}
CASES = {
    "items": [Case(n, log) for n, log in CATALOGUES.items()],
    "items with features": [Case(n, log, has_features=True) for n, log in CATALOGUES.items()],
    "events in a history": [
        Case(
            n,
            f"users=400 items=100000 every_item=true events={400 * (n + 3)}"
            f" min_len={n + 3} max_len={n + 3}",
            f"model.max_len={n} train.batch_tokens={8 * n}",
        )
        for n in (1024, 2048, 4096, 8192)
    ],
}
COLUMNS = ["a step, ms", "its peak, MiB", "expected, MiB", "host, MiB", "the run, s", "NDCG@10"]


def rows_of(items: int, first: int) -> str:
    """Four features at random, whose values grow in number with the catalogue."""
    draw = random.Random(first).random
    brands, words = items / 20, 30 * items**0.5
    rows = []
    for item in range(first, min(first + ROWS_AT_ONCE, items + 1)):
        leaf = int(1000 * draw())
        tags = f"a{leaf // 100}|b{leaf // 10}|c{leaf}"
        title = " ".join(f"w{int(words ** draw())}" for _ in range(6))
        rows.append(f"item{item},b{int(brands ** draw())},{tags},{title},{99 * draw():.2f}\n")
    return "".join(rows)


def describe(items: int, path: Path) -> None:
    with path.open("w") as table, multiprocessing.get_context("spawn").Pool() as pool:
        table.write("item,brand,categories,title,price\n")
        table.writelines(pool.imap(partial(rows_of, items), range(1, items + 1, ROWS_AT_ONCE)))


def generate(reel: Path, case: Case, path: Path) -> Path:
    with path.open("wb") as log:
        subprocess.run([reel, "generate", *case.log.split()], stdout=log, check=True)
    if case.has_features:
        describe(case.size, path.with_suffix(".items"))
    return path


def number_after(label: str, text: str) -> str:
    found = re.search(label + r" ([\d.]+) MiB", text)
    return f"{float(found[1]):,.0f}" if found else "?"


def measure(reel: Path, case: Case, log: Path) -> list[str]:
    """Returns a cell for each of COLUMNS."""
    run = log.with_suffix(".run")
    command = [str(reel), "train", f"{ROOT}/configs/ml-1m.yaml", "--profile", f"data.path={log}"]
    command += [f"output={run}", *TRAINING.split(), *case.keys.split()]
    if case.has_features:
        command += ["--items", str(log.with_suffix(".items"))]
    process = subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
    printed = process.stdout.read() if process.stdout else ""
    _, status, usage = os.wait4(process.pid, 0)
    print(printed, file=sys.stderr)
    if status != 0:
        sys.exit("scale.py: the run failed")
    metrics = json.loads((run / "metrics.json").read_text())
    shutil.rmtree(run)
    return [
        f"{1e3 * metrics['epoch_seconds'] / metrics['steps_per_epoch']:.2f}",
        number_after("a step, and", printed),
        number_after("Expected memory:", printed),
        f"{usage.ru_maxrss / 1024:,.0f}",
        f"{metrics['total_seconds']:.1f}",
        f"{metrics['test']['ndcg@10']:.3f}",
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--reel", type=Path, default=ROOT / "build/reel")
    parser.add_argument("--scratch", help="where the logs and the runs go for a while")
    parser.add_argument("--only", choices=CASES, help="the one table to make")
    arguments = parser.parse_args()
    tables = {name: table for name, table in CASES.items() if arguments.only in (None, name)}
    cases = [case for table in tables.values() for case in table]
    with tempfile.TemporaryDirectory(dir=arguments.scratch) as scratch:
        with ThreadPoolExecutor() as pool:
            logs = {
                case: pool.submit(generate, arguments.reel, case, Path(scratch, f"{i}.csv"))
                for i, case in enumerate(cases)
            }
        for name, table in tables.items():
            print("\n|", " | ".join([name, *COLUMNS]), "|\n|" + " --- |" * (1 + len(COLUMNS)))
            for case in table:
                cells = measure(arguments.reel, case, logs[case].result())
                print("|", " | ".join([f"{case.size:,}", *cells]), "|", flush=True)


if __name__ == "__main__":
    main()
