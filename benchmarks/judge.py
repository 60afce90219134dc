"""Judges Reel as a shop would: trained on the past with no config, and scored on what came next.

Reel is handed one CSV of the past, for `train --data` and then for `recommend --input`; it never
sees the rest. The figure is NDCG@10 against the set of items that each user took next. It prints a
line of JSON for each case.

A case is one of those built in, or NAME=FILE:DAYS, where FILE has user,item,timestamp. With 0 DAYS
each user's last visit is held out, a visit being the events that share a time, and otherwise the
log's last days.

It needs NumPy, SciPy, pandas and PyArrow, and implicit for the baselines.
"""

import argparse
import io
import json
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse as sp

Record = dict[str, Any]
# Each user's items, best first.
Lists = dict[str, Any]
Setting = tuple[str | float, ...]

MOST_USERS = 5000
GAINS = 1 / np.log2(np.arange(2, 12))


def events(frame: pd.DataFrame, user: str, item: str, seconds: pd.Series) -> pd.DataFrame:
    return pd.DataFrame(
        {"user": frame[user].astype(str), "item": frame[item].astype(str), "timestamp": seconds}
    )


def unix(dates: pd.Series) -> pd.Series:
    return (pd.to_datetime(dates) - pd.Timestamp(0)).dt.total_seconds().astype("int64")


def retail(frame: pd.DataFrame, customer: str) -> pd.DataFrame:
    frame = frame[frame[customer].notna() & (frame.Quantity > 0)]
    return events(frame, customer, "StockCode", unix(frame.InvoiceDate))


def table(path: Path, user: str, item: str, seconds: str, sep: str = ",") -> pd.DataFrame:
    frame = pd.read_csv(path, sep=sep)
    return events(frame, user, item, frame[seconds])


def diginetica(path: Path) -> pd.DataFrame:
    frame = pd.read_csv(path, sep=";")
    return events(frame, "session_id", "item_id", unix(frame.eventdate) + frame.timeframe / 1000)


@dataclass(frozen=True)
class Case:
    # Relative to --logs.
    file: str
    days: float
    read: Callable[[Path], pd.DataFrame]


CASES = {
    "retail-month": Case(
        "shapes/online-retail.csv", 8, lambda path: retail(pd.read_csv(path), "CustomerID")
    ),
    "retail-year": Case(
        "shops/online-retail-year.parquet",
        28,
        lambda path: retail(pd.read_parquet(path), "Customer ID"),
    ),
    "tafeng": Case("shops/tafeng.csv.gz", 0, lambda path: table(path, "user", "item", "timestamp")),
    "yoochoose": Case(
        "shops/yoochoose-100k.tsv.gz",
        0,
        lambda path: table(path, "SessionId", "ItemId", "Time", sep="\t"),
    ),
    "diginetica": Case("shapes/diginetica.csv", 0, diginetica),
    "ml-latest-small": Case(
        "ml-latest-small/ratings.csv", 0, lambda path: table(path, "userId", "movieId", "timestamp")
    ),
}


def load(case: str, logs: Path) -> tuple[str, float, pd.DataFrame]:
    """The case's name, the days to hold out, and its events."""
    if case in CASES:
        path = logs / CASES[case].file
        if not path.exists():
            raise SystemExit(f"{case} needs {path}; --logs names the folder of the logs")
        return case, CASES[case].days, CASES[case].read(path)
    name, _, rest = case.partition("=")
    file, _, days = rest.rpartition(":")
    if not file:
        raise SystemExit(f"{case} is neither NAME=FILE:DAYS nor one of {', '.join(CASES)}")
    return name, float(days), pd.read_csv(file, dtype={"user": str, "item": str})


def cut(log: pd.DataFrame, days: float) -> tuple[pd.DataFrame, pd.Series]:
    """The past, and the set of next items for each user who has both."""
    if days:
        later = log.timestamp >= (log.timestamp.max() // 86400 + 1 - days) * 86400
    else:
        times = log.groupby("user").timestamp
        later = (log.timestamp == times.transform("max")) & (log.timestamp > times.transform("min"))
    past = log[~later]
    truth = log[later & log.user.isin(past.user)].groupby("user").item.agg(set)
    return past, truth.sample(min(len(truth), MOST_USERS), random_state=1)


def ndcg(lists: Lists, truth: pd.Series) -> np.ndarray:
    def of_user(user: str, wanted: set[str]) -> float:
        ranked = zip(GAINS, lists.get(user, []), strict=False)
        return sum(gain for gain, item in ranked if item in wanted) / GAINS[: len(wanted)].sum()

    return np.array([of_user(user, wanted) for user, wanted in truth.items()])


def scaled(scores: np.ndarray) -> np.ndarray:
    return scores / np.maximum(scores.max(1, keepdims=True), 1e-12)


def item_models(seen: sp.csr_matrix, u: np.ndarray, i: np.ndarray) -> dict[str, np.ndarray]:
    """Weights from item to item. `u` and `i` are the events' users and items, in order."""
    count = seen.shape[1]
    unit = seen @ sp.diags(1 / np.sqrt(np.asarray(seen.sum(0)).ravel()))
    follows: sp.csr_matrix = sum(
        sp.csr_matrix(((u[:-k] == u[k:]) / k, (i[:-k], i[k:])), (count, count))
        for k in range(1, 11)
    )
    rules = follows + 0.5 * follows.T
    rules = sp.diags(1 / np.maximum(np.asarray(rules.sum(1)).ravel(), 1e-9)) @ rules
    models = {
        "item-kNN": (unit.T @ unit).toarray(),
        "sequential rules": rules.astype(np.float32).toarray(),
    }
    for penalty in (50, 500):
        inverse = np.linalg.inv(
            (seen.T @ seen).toarray() + penalty * np.eye(count, dtype=np.float32)
        )
        models[f"EASE {penalty}"] = np.eye(count, dtype=np.float32) - inverse / np.diag(inverse)
    return models


def baselines(past: pd.DataFrame, users: pd.Index) -> Iterator[tuple[str, Setting, Lists]]:
    """Each method under each of its settings, with its top ten for `users`."""
    import implicit

    past = past.sort_values(["user", "timestamp"], kind="stable")
    (u, names), (i, items) = pd.factorize(past.user), pd.factorize(past.item)
    asked = names.get_indexer(users)

    def matrix(weights: np.ndarray) -> sp.csr_matrix:
        return sp.csr_matrix((weights, (u, i)), (len(names), len(items)), dtype=np.float32)

    seen = (matrix(np.ones(len(u))) > 0).astype(np.float32)
    age = (past.timestamp.max() - past.timestamp.values) / 86400
    visits_back = past.groupby("user").timestamp.rank(method="dense", ascending=False).values - 1
    history = {decay: matrix(decay**visits_back)[asked] for decay in (0.3, 0.7, 0.95)}
    popular = {
        days: np.bincount(i, np.exp(-age / days)).astype(np.float32) for days in (2, 20, 1e9)
    }
    tie_break = 1e-6 * popular[20] / popular[20].max()
    repeats = past.duplicated(["user", "item"]).mean() > 0.01

    def top(scores: np.ndarray) -> Lists:
        scores = scaled(scores) + tie_break
        if not repeats:
            scores[seen[asked].nonzero()] = -np.inf
        best = np.argpartition(-scores, 10, axis=1)[:, :10]
        best = np.take_along_axis(best, np.argsort(-np.take_along_axis(scores, best, 1)), 1)
        return dict(zip(users, np.asarray(items)[best], strict=True))

    for days, counts in popular.items():
        yield "popularity", (days,), top(np.tile(counts, (len(users), 1)))
    models = item_models(seen, u, i)
    for decay, weights in history.items():
        own = scaled(weights.toarray())
        if repeats:
            yield "personal frequency", (decay,), top(own)
        for name, model in models.items():
            method = "EASE" if name.startswith("EASE") else name
            scores = scaled(weights @ model)
            yield method, (name, decay), top(scores)
            for share in (0.3, 1, 3) if repeats else ():
                mixed = top(scores + share * own)
                yield f"personal frequency + {method}", (name, decay, share), mixed
    for penalty, confidence in ((10, 5), (1, 20)):
        als = implicit.als.AlternatingLeastSquares(
            64, penalty, confidence, iterations=10, random_state=1
        )
        als.fit(seen, show_progress=False)
        yield "ALS", (penalty,), top(als.user_factors[asked] @ als.item_factors.T)


def judge_baselines(past: pd.DataFrame, truth: pd.Series, days: float) -> Record:
    earlier, validation = cut(past, days)
    tried = [
        (ndcg(lists, validation).mean(), name, setting)
        for name, setting, lists in baselines(earlier, validation.index)
    ]
    chosen = {name: setting for _, name, setting in sorted(tried)}
    scores = {
        name: ndcg(lists, truth)
        for name, setting, lists in baselines(past, truth.index)
        if chosen.get(name) == setting
    }
    best = max(scores.values(), key=np.mean)
    return {
        "baselines": {name: round(score.mean(), 4) for name, score in scores.items()},
        "best": round(best.mean(), 4),
        "standard error": round(best.std() / len(best) ** 0.5, 4),
    }


def run_reel(
    program: str, keys: list[str], past: pd.DataFrame, truth: pd.Series
) -> tuple[float, float, float]:
    """The figure, the seconds of training, and the figure that the run reports for itself."""

    def run(*words: str) -> str:
        done = subprocess.run([program, *words], capture_output=True, text=True)
        if done.returncode:
            raise SystemExit(done.stderr[-2000:])
        return done.stdout

    with tempfile.TemporaryDirectory() as folder:
        past.to_csv(f"{folder}/past.csv", index=False)
        began = time.perf_counter()
        run("train", *keys, "--data", f"{folder}/past.csv", f"output={folder}/run")
        seconds = time.perf_counter() - began
        printed = run("recommend", f"{folder}/run", "--input", f"{folder}/past.csv")
        metrics = json.loads(Path(folder, "run/metrics.json").read_text())
    rows = pd.read_csv(io.StringIO(printed), dtype=str, keep_default_na=False)
    lists = rows.groupby("user").item.agg(list).to_dict()
    return ndcg(lists, truth).mean(), seconds, metrics["test"]["ndcg@10"]


def judge_reel(
    program: str, keys: list[str], seeds: list[int], past: pd.DataFrame, truth: pd.Series
) -> Record:
    """The means over `seeds`, or without any the figures of one run."""
    runs = [[*keys, f"train.seed={seed}"] for seed in seeds] or [keys]
    figures, seconds, own = np.array([run_reel(program, run, past, truth) for run in runs]).T
    result = {"reel": round(figures.mean(), 4)}
    if seeds:
        result["seeds"] = {seed: round(f, 4) for seed, f in zip(seeds, figures, strict=True)}
    return result | {"seconds": round(seconds.mean(), 1), "reel's own figure": round(own.mean(), 4)}


def seed_list(text: str) -> list[int]:
    return list(dict.fromkeys(int(seed) for seed in text.split(",")))


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--reel", metavar="PROGRAM", help="the program to judge")
    parser.add_argument("--keys", default="", help="'KEY=VALUE ...' for its training")
    parser.add_argument(
        "--seeds",
        type=seed_list,
        default=[],
        metavar="1,2,3",
        help="trains with each as train.seed, and prints the mean and each seed's figure",
    )
    parser.add_argument(
        "--baselines",
        action="store_true",
        help="scores the classical methods, each tuned by the same cut of the past",
    )
    parser.add_argument(
        "--logs",
        type=Path,
        default=Path("datasets"),
        help="the folder of the built-in cases' logs (default: %(default)s)",
    )
    parser.add_argument(
        "cases", nargs="*", default=list(CASES), help=f"by default {', '.join(CASES)}"
    )
    arguments = parser.parse_args()
    for case in arguments.cases:
        name, days, log = load(case, arguments.logs)
        past, truth = cut(log, days)
        result = {"case": name, "events": len(past), "users": len(truth)}
        if arguments.baselines:
            result |= judge_baselines(past, truth, days)
        if arguments.reel:
            keys = arguments.keys.split()
            result |= judge_reel(arguments.reel, keys, arguments.seeds, past, truth)
        print(json.dumps(result), flush=True)


if __name__ == "__main__":
    main()
