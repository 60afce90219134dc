"""Trains on synthetic logs of growing size, and prints the time and memory as Markdown tables.

It needs a GPU with 16 GiB, and 30 GB of disk. docs/scale.md has the method.
"""

import argparse
import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
TRAINING = "model.time.anchor=previous train.epochs=3 loss.softmax=sampled data.exclude_seen=true"


@dataclass(frozen=True)
class Case:
    size: int
    # Keys of `reel generate`, and of `reel train` beside TRAINING.
    log: str
    keys: str = ""


CASES = {
    "items": [
        Case(n, f"events=24000000 items={n} every_item=true max_len=2000 length_skew=1.5")
        for n in (100_000, 10_000_000)
    ],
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


def generate(reel: Path, case: Case, path: Path) -> Path:
    with path.open("wb") as log:
        subprocess.run([reel, "generate", *case.log.split()], stdout=log, check=True)
    return path


def number_after(label: str, text: str) -> str:
    found = re.search(label + r" ([\d.]+) MiB", text)
    return f"{float(found[1]):,.0f}" if found else "?"


def measure(reel: Path, case: Case, log: Path) -> list[str]:
    """Returns a cell for each of COLUMNS."""
    run = log.with_suffix(".run")
    command = [str(reel), "train", f"{ROOT}/configs/ml-1m.yaml", "--profile", f"data.path={log}"]
    command += [f"output={run}", *TRAINING.split(), *case.keys.split()]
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
    arguments = parser.parse_args()
    cases = [case for table in CASES.values() for case in table]
    with tempfile.TemporaryDirectory(dir=arguments.scratch) as scratch:
        with ThreadPoolExecutor() as pool:
            logs = {
                case: pool.submit(generate, arguments.reel, case, Path(scratch, f"{i}.csv"))
                for i, case in enumerate(cases)
            }
        for name, table in CASES.items():
            print("\n|", " | ".join([name, *COLUMNS]), "|\n|" + " --- |" * (1 + len(COLUMNS)))
            for case in table:
                cells = measure(arguments.reel, case, logs[case].result())
                print("|", " | ".join([f"{case.size:,}", *cells]), "|", flush=True)


if __name__ == "__main__":
    main()
