"""Loads `reel serve` with wrk on the loopback, and prints what it measures.

`cpu` gives the server one core and compares it with the library on that core. `gpu` uses 256
connections. `swaps` replaces the model 100 times under full load. docs/performance.md says how.
"""

import argparse
import contextlib
import csv
import json
import os
import random
import shutil
import statistics
import subprocess
import tempfile
import threading
import time
import urllib.request
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

HERE = Path(__file__).resolve().parent
# As in `reel_bench stream`, histories have from 80 to 120 events.
SHORTEST, LONGEST = 80, 120
CONNECTIONS = 16
USERS_OF_A_CONNECTION = 24
SWAPS = 100


@dataclass(frozen=True)
class Load:
    """The files of some connections' requests, and how many of those make a unit of work."""

    prefix: Path
    connections: int
    per_unit: int
    units: int


class Bench:
    def __init__(self, arguments: argparse.Namespace, folder: Path) -> None:
        self.programs, self.folder = arguments.programs, folder
        self.model = folder / "model.safetensors"
        shutil.copy(arguments.model, self.model)
        self.device = "cuda" if arguments.what == "gpu" or arguments.on_gpu else "cpu"
        cores = [str(core) for core in sorted(os.sched_getaffinity(0))]
        pinned = self.device == "cpu"
        self.on_own_core = ["taskset", "-c", cores[0]] if pinned else []
        self.on_the_others = ["taskset", "-c", ",".join(cores[1:])] if pinned else []
        listed = self.output("reel", "export", self.model, "--item-vectors", "--raw-ids")
        self.items = [row[0] for row in csv.reader(listed.splitlines()[1:])]
        self.random = random.Random(1)
        self.users = [f"u{user}" for user in range(CONNECTIONS * USERS_OF_A_CONNECTION)]
        with (folder / "log.csv").open("w") as log:
            rows = [(u, item) for u in self.users for item in self.history(SHORTEST)]
            csv.writer(log).writerows([("user", "item"), *rows])
        self.url = ""

    def output(self, program: str, *words: object) -> str:
        command = [*self.on_own_core, str(self.programs / program), *map(str, words)]
        return subprocess.run(command, check=True, capture_output=True, text=True).stdout

    def history(self, length: int) -> list[str]:
        return self.random.choices(self.items, k=length)

    def write(self, name: str, units: list[list[list[tuple[str, dict]]]]) -> Load:
        for connection, own in enumerate(units):
            lines = [f"{path} {json.dumps(body)}\n" for unit in own for path, body in unit]
            (self.folder / f"{name}{connection}").write_text("".join(lines))
        return Load(self.folder / name, len(units), len(units[0][0]), len(units[0]))

    def whole_histories(self, connections: int = CONNECTIONS) -> Load:
        lengths = range(SHORTEST + 1, LONGEST + 1)
        units = [
            [[("/v1/recommend", {"history": self.history(n)})] for n in self.shuffled(lengths)]
            for _ in range(connections)
        ]
        return self.write("histories", units)

    def shuffled(self, values: range) -> list[int]:
        return self.random.sample(values, len(values))

    def events(self, connections: int = CONNECTIONS, with_histories: bool = False) -> Load:
        """Each connection has its own users, who take turns."""

        def unit(user: str) -> list[tuple[str, dict]]:
            event = {"user": user, "item": self.random.choice(self.items)}
            whole = [("/v1/recommend", {"history": self.history(100)})] if with_histories else []
            return [("/v1/events", event), ("/v1/recommend", {"user": user}), *whole]

        rounds = range(SHORTEST, LONGEST)
        return self.write(
            "events",
            [
                [unit(user) for _ in rounds for user in self.users[connection::connections]]
                for connection in range(connections)
            ],
        )

    def ask(self, path: str, body: dict | None = None) -> str:
        data = None if body is None else json.dumps(body).encode()
        opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        with opener.open(self.url + path, data) as reply:
            return reply.read().decode()

    @contextlib.contextmanager
    def server(self, *flags: str) -> Iterator[int]:
        """Gives its process id, once every user has caches."""
        (self.folder / "journal.jsonl").unlink(missing_ok=True)
        command = [*self.on_own_core, str(self.programs / "reel"), "serve", str(self.model)]
        command += ["--port", "0", "--input", str(self.folder / "log.csv"), *flags]
        with subprocess.Popen([*command, f"device={self.device}"], stderr=subprocess.PIPE) as own:
            try:
                assert own.stderr is not None
                self.url = next(s for s in own.stderr if b"http://" in s).split()[-1].decode()
                for user in self.users:
                    self.ask("/v1/recommend", {"user": user})
                yield own.pid
            finally:
                own.terminate()

    def drive(
        self, load: Load, seconds: float, once: bool = False, rate: float = 0, gaps: str = "even"
    ) -> dict[str, float]:
        count = load.connections
        command = [*self.on_the_others, "wrk", f"-t{count}", f"-c{count}", f"-d{int(seconds) + 1}s"]
        command += ["--timeout", "10s", "-s", str(HERE / "serve.lua"), self.url, "--"]
        words = (load.prefix, count, load.per_unit, load.units if once else -1, rate, gaps)
        done = subprocess.run([*command, *map(str, words)], check=True, capture_output=True)
        return json.loads(done.stdout.splitlines()[-1])

    def library_rates(self) -> dict[str, float]:
        lines = self.output("reel_bench", "cpu/stream", self.model).splitlines()
        return {c["case"].split("/")[-1]: 1e6 / c["us"] for c in map(json.loads, lines)}


def compare_with_library(bench: Bench, repeats: int) -> None:
    cases = {"history_to_top10": bench.whole_histories(), "event_to_top10": bench.events()}
    for name, load in cases.items():
        runs = []
        for _ in range(repeats):
            own = bench.library_rates()[name]
            # Histories stay near 100 events only if each event is posted once.
            once = load.per_unit > 1
            with bench.server():
                full = bench.drive(load, 6, once)
            run = {"library": own, "server": full["rate"], "share": full["rate"] / own}
            run["failed"] = full["failed"]
            for gaps in ("even", "random"):
                with bench.server():
                    half = bench.drive(load, 10, once, full["rate"] / 2, gaps)
                run[f"{gaps}_median_ms"], run[f"{gaps}_p99_ms"] = half["median_ms"], half["p99_ms"]
                run["failed"] += half["failed"]
            runs.append(run)
        medians = {key: round(statistics.median(run[key] for run in runs), 3) for key in runs[0]}
        print(name, json.dumps({**medians, "failed": sum(run["failed"] for run in runs)}))


def load_gpu(bench: Bench) -> None:
    with bench.server():
        load = bench.whole_histories(256)
        full = bench.drive(load, 8)
        print("whole histories", json.dumps(full))
        print("at half of that", json.dumps(bench.drive(load, 5, rate=full["rate"] / 2)))
        print("events", json.dumps(bench.drive(bench.events(192), 2, once=True)))


def swap_models(bench: Bench, other: Path, seconds: int) -> None:
    files = [other.read_bytes(), bench.model.read_bytes()]
    resident = []

    def swap(process: int) -> None:
        start = time.monotonic()
        for number in range(SWAPS):
            time.sleep(max(start + (number + 1) * seconds / (SWAPS + 1) - time.monotonic(), 0))
            pages = int(Path(f"/proc/{process}/statm").read_text().split()[1])
            resident.append(pages * os.sysconf("SC_PAGESIZE") / 2**20)
            (bench.folder / "next").write_bytes(files[number % 2])
            (bench.folder / "next").replace(bench.model)

    # The limit keeps the events, which never end, from hiding a leak.
    with bench.server("--event-memory", "1") as process:
        swapper = threading.Thread(target=swap, args=(process,))
        swapper.start()
        print(json.dumps(bench.drive(bench.events(64, with_histories=True), seconds)))
        swapper.join()
        print(bench.ask("/healthz"), end="")
    tenths = [max(resident[i : i + SWAPS // 10]) for i in range(0, SWAPS, SWAPS // 10)]
    print("The most resident MiB in each tenth:", *(round(most) for most in tenths))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("what", choices=["cpu", "gpu", "swaps"])
    parser.add_argument("model", type=Path, help="a model file")
    parser.add_argument("--programs", type=Path, default=HERE.parent / "build")
    parser.add_argument("--repeats", type=int, default=3, help="for cpu")
    parser.add_argument("--other", type=Path, help="for swaps: a model to alternate with")
    parser.add_argument("--seconds", type=int, default=600, help="for swaps")
    parser.add_argument("--on-gpu", action="store_true", help="for swaps")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        bench = Bench(arguments, Path(folder))
        if arguments.what == "cpu":
            compare_with_library(bench, arguments.repeats)
        elif arguments.what == "gpu":
            load_gpu(bench)
        else:
            swap_models(bench, arguments.other or arguments.model, arguments.seconds)


if __name__ == "__main__":
    main()
