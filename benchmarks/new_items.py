"""Hides a share of a log's items from training, and scores how well Reel then recommends them.

usage: new_items.py LOG ITEMS CONFIG [key=value]...

LOG has `user item item ...` a line. The items whose id has a CRC-32 below --percent, modulo 100,
are taken out of training and out of every history, and stay in the table ITEMS. Each user's last
item is the test target, and the one before it the validation target. All are ranked among all
items. It prints a line of JSON for each part and scale.
"""

import argparse
import csv
import json
import math
import subprocess
import tempfile
import zlib
from collections.abc import Callable
from pathlib import Path
from statistics import fmean

ROOT = Path(__file__).resolve().parent.parent
Histories = dict[str, list[str]]


def write(histories: Histories, path: Path) -> Path:
    path.write_text("".join(f"{user} {' '.join(own)}\n" for user, own in histories.items()))
    return path


def before(place: int, histories: Histories, is_new: Callable[[str], bool]) -> Histories:
    """What is left of each history before `place`, if anything is."""
    left = {user: [i for i in own[:place] if not is_new(i)] for user, own in histories.items()}
    return {user: own for user, own in left.items() if own}


def score(printed: str, targets: dict[str, str], is_new: Callable[[str], bool]) -> dict[str, float]:
    rows = list(csv.DictReader(printed.splitlines()))
    ranks = {row["user"]: int(row["rank"]) for row in rows if row["item"] == targets[row["user"]]}
    gains = {user: 1 / math.log2(ranks[user] + 1) if user in ranks else 0 for user in targets}
    return {
        "new hr@10": fmean(user in ranks for user, item in targets.items() if is_new(item)),
        "others ndcg@10": fmean(gains[user] for user, item in targets.items() if not is_new(item)),
        "all ndcg@10": fmean(gains.values()),
        "new share": fmean(is_new(row["item"]) for row in rows),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("log", type=Path)
    parser.add_argument("items")
    parser.add_argument("train", nargs="+", help="a config and keys, for `reel train`")
    parser.add_argument("--reel", default=str(ROOT / "build/reel"))
    parser.add_argument("--percent", type=int, default=10)
    parser.add_argument("--parts", default="validation,test")
    parser.add_argument("--scales", default="", help="values of model.new_item_scale to try")
    arguments = parser.parse_args()

    def is_new(item: str) -> bool:
        return zlib.crc32(item.encode()) % 100 < arguments.percent

    def reel(*words: object) -> str:
        command = [arguments.reel, *map(str, words)]
        return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout

    lines = map(str.split, arguments.log.read_text().splitlines())
    histories = {user: own for user, *own in lines if len(own) >= 3}
    # Reel holds out the last two items itself.
    log = {user: own + histories[user][-2:] for user, own in before(-2, histories, is_new).items()}
    with tempfile.TemporaryDirectory() as scratch:
        run, sequences = Path(scratch, "run"), "data.format=sequences"
        data = ["--data", write(log, Path(scratch, "log.txt")), "--items", arguments.items]
        reel("train", *arguments.train, *data, sequences, "train.refit=false", f"output={run}")
        for part in arguments.parts.split(","):
            place = {"validation": -2, "test": -1}[part]
            inputs = before(place, histories, is_new)
            path = write(inputs, Path(scratch, f"{part}.txt"))
            targets = {user: histories[user][place] for user in inputs}
            for scale in arguments.scales.split(","):
                keys = [f"model.new_item_scale={scale}"] if scale else []
                printed = reel("recommend", run, "--input", path, "--raw-ids", sequences, *keys)
                figures = {name: round(x, 4) for name, x in score(printed, targets, is_new).items()}
                print(json.dumps({"part": part, "scale": scale or None, **figures}), flush=True)


if __name__ == "__main__":
    main()
