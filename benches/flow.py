"""flow.csv: a graph file over 10 million rows of CSV, beside DuckDB and Polars."""

import os
import shutil
import statistics
import subprocess
import time
from collections.abc import Iterator
from pathlib import Path

from harness import ROOT, WORK, Result, cargo_build, python_with

ROWS = 10_000_000
KEYS = 10_000
RUNS = 5
SCRATCH = WORK / "flow"
PEERS = ROOT / "benches/peers/batch.py"


def run() -> Iterator[Result]:
    jadeflow = cargo_build("jadeflow-cli", "jadeflow")
    python = python_with("duckdb", "polars")
    SCRATCH.mkdir(exist_ok=True)
    shutil.copy(ROOT / "topology/examples/quarter-hours.toml", SCRATCH / "graph.toml")
    with (SCRATCH / "meters.csv").open("wb") as meters:
        generate = cargo_build("jadeflow-benches", "meters")
        subprocess.run([generate, str(ROWS), str(KEYS)], stdout=meters, check=True)

    def peer(*arguments: str) -> list[float]:
        output = subprocess.check_output([python, PEERS, *arguments], cwd=SCRATCH)
        return [float(seconds) for seconds in output.split()]

    runs: dict[str, list[list[float]]] = {"ours": [], "duckdb": [], "polars": []}
    for _ in range(RUNS):
        runs["ours"].append(our_seconds(jadeflow))
        for name in ("duckdb", "polars"):
            runs[name].append(peer(name, "meters.csv", f"{name}.csv"))
            peer("compare", "out.csv", f"{name}.csv")

    for index, (clock, ratio) in enumerate((("cpu", 3), ("wall", 2))):
        rates = {
            name: ROWS / 1e6 / statistics.median(run[index] for run in seconds)
            for name, seconds in runs.items()
        }
        ours = rates.pop("ours")
        best = max(rates, key=rates.__getitem__)
        yield Result(
            id=f"flow.csv.{clock}",
            ours=ours,
            peer=rates[best],
            peer_name=best,
            unit=f"M rows per {clock} second",
            target=f">= {ratio}x",
            met=ours >= ratio * rates[best],
        )


def our_seconds(jadeflow: Path) -> list[float]:
    """The CPU and wall seconds of the whole process."""
    started = time.perf_counter()
    process = subprocess.Popen([jadeflow, "run", SCRATCH / "graph.toml"])
    _, status, usage = os.wait4(process.pid, 0)
    if status != 0:
        raise RuntimeError("jadeflow failed")
    return [usage.ru_utime + usage.ru_stime, time.perf_counter() - started]
