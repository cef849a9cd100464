"""Graphs: files beside DuckDB and Polars, and events in memory beside Renoir."""

import json
import math
import statistics
import subprocess
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path

from harness import (
    ROOT,
    WORK,
    Cost,
    Result,
    cargo_build,
    cargo_build_peer,
    cost_of,
    python_with,
)

ROWS = 10_000_000
EVENTS = 50_000_000
KEYS = 10_000
RUNS = 5
SCRATCH = WORK / "flow"
PEERS = ROOT / "benches/peers"
QUARTER_HOURS = ROOT / "topology/examples/quarter-hours.toml"


@dataclass
class Workload:
    """A query over a file. Each one but the first is also a graph in benches/graphs."""

    id: str
    ratio: float
    query: str = "quarter-hours"
    shape: str = "plain"
    keys: int = KEYS


WORKLOADS = [
    Workload("flow.csv", 3),
    Workload("flow.csv.ten-keys", 3, keys=10),
    Workload("flow.csv.long-keys", 3, shape="long-keys"),
    Workload("flow.csv.quoted", 3, shape="quoted"),
    Workload("flow.csv.distinct-stamps", 3, shape="distinct-stamps"),
    Workload("flow.wide.jsonl", 1, shape="jsonl"),
    Workload("flow.wide.as-of", 1, query="as-of"),
    Workload("flow.wide.local-days", 1, query="local-days", keys=10),
    Workload("flow.wide.p95", 1, query="p95"),
    Workload("flow.wide.million-keys", 1, keys=1_000_000),
]
UNTIDY_FORMS = [
    "european",
    "ranges",
    "utf-16",
    "windows-1252",
    "gzip",
    "json",
    "meter-columns",
    "day-rows",
]
UNTIDY_READINGS = 4_800_000


def run() -> Iterator[Result]:
    SCRATCH.mkdir(exist_ok=True)
    generate("prices.csv", ROWS, KEYS, "prices")
    for workload in WORKLOADS:
        yield from beside_batch_engines(workload)
    yield from map(untidy_beside_polars, UNTIDY_FORMS)
    yield from memory()
    yield beside_renoir("flow.tumbling", size=900, every=900, ratio=4)
    yield beside_renoir("flow.sliding", size=3600, every=300, ratio=5)
    yield latency()


def beside_batch_engines(workload: Workload) -> Iterator[Result]:
    source = "meters.jsonl" if workload.shape == "jsonl" else "meters.csv"
    generate(source, ROWS, workload.keys, workload.shape)
    names = ["polars", "duckdb"] if workload.id.startswith("flow.csv") else ["polars"]
    costs = take_turns(
        {"ours": graph_run(workload.query, source)}
        | {
            name: partial(peer, "batch.py", name, workload.query, source)
            for name in names
        }
    )
    for name in names:
        run_script("batch.py", "compare", "out.csv", f"{name}.csv")
    (SCRATCH / source).unlink()
    yield compare(workload.id, ROWS, costs, "cpu", workload.ratio)
    if workload is WORKLOADS[0]:
        yield compare("flow.csv.wall", ROWS, costs, "wall", 2)


def untidy_beside_polars(form: str) -> Result:
    source = f"meters.{form}"
    run_script("untidy.py", "write", form, source)
    ours = graph_run(form if form == "meter-columns" else "untidy", source)
    polars = partial(peer, "untidy.py", "read", form, source)
    costs = take_turns({"ours": ours, "polars": polars})
    run_script("batch.py", "compare", "out.csv", "polars.csv")
    (SCRATCH / source).unlink()
    return compare(f"flow.untidy.{form}", UNTIDY_READINGS, costs, "cpu", 1)


def memory() -> Iterator[Result]:
    peaks = []
    for rows in (ROWS, 10 * ROWS):
        generate("meters.csv", rows, KEYS, "plain")
        costs = take_turns({"ours": graph_run("quarter-hours", "meters.csv")})
        peaks.append(statistics.median(cost.megabytes for cost in costs["ours"]))
    (SCRATCH / "meters.csv").unlink()
    usual, tenfold = peaks
    yield Result("flow.memory", usual, None, None, "MB", "< 50", usual < 50)
    target = "no higher, within a tenth"
    yield Result(
        "flow.memory.tenfold", tenfold, None, None, "MB", target, tenfold <= 1.1 * usual
    )


def beside_renoir(name: str, size: int, every: int, ratio: float) -> Result:
    arguments = [str(number) for number in (EVENTS, KEYS, size, every)]
    ours = cargo_build("jadeflow-benches", "windows")
    renoir = partial(cost_of, cargo_build_peer("renoir"), *arguments)
    costs = take_turns(
        {
            "ours": partial(cost_of, ours, *arguments),
            "renoir, one thread": partial(renoir, "1"),
            "renoir, two threads": partial(renoir, "2"),
        }
    )
    totals = [json.loads(runs[0].output) for runs in costs.values()]
    if not all(math.isclose(min(total), max(total)) for total in zip(*totals)):
        raise RuntimeError(f"the results differ: {totals}")
    return compare(name, EVENTS, costs, "cpu", ratio)


def latency() -> Result:
    binary = cargo_build("jadeflow-benches", "latency")
    p99 = statistics.median(float(cost_of(binary).output) for _ in range(3))
    return Result("flow.latency", p99, None, None, "ms at p99", "< 1", p99 < 1)


def generate(file: str, rows: int, keys: int, shape: str) -> None:
    meters = cargo_build("jadeflow-benches", "meters")
    with (SCRATCH / file).open("wb") as out:
        subprocess.run([meters, str(rows), str(keys), shape], stdout=out, check=True)


@cache
def batch_python() -> Path:
    return python_with("duckdb", "polars")


def run_script(script: str, *arguments: str) -> bytes:
    command: list[str | Path] = [batch_python(), PEERS / script, *arguments]
    return subprocess.check_output(command, cwd=SCRATCH)


def peer(script: str, *arguments: str) -> Cost:
    return Cost(*json.loads(run_script(script, *arguments)))


def graph_run(query: str, source: str) -> Callable[[], Cost]:
    template: Path = ROOT / f"benches/graphs/{query}.toml"
    if query == QUARTER_HOURS.stem:
        template = QUARTER_HOURS
    graph = SCRATCH / "graph.toml"
    graph.write_text(template.read_text().replace("meters.csv", source))
    return partial(cost_of, cargo_build("jadeflow-cli", "jadeflow"), "run", graph)


def take_turns(contenders: dict[str, Callable[[], Cost]]) -> dict[str, list[Cost]]:
    rounds = [[measure() for measure in contenders.values()] for _ in range(RUNS)]
    return {name: list(costs) for name, costs in zip(contenders, zip(*rounds))}


def compare(
    name: str, rows: int, costs: dict[str, list[Cost]], clock: str, ratio: float
) -> Result:
    rates = {
        contender: rows / 1e6 / statistics.median(getattr(cost, clock) for cost in runs)
        for contender, runs in costs.items()
    }
    ours = rates.pop("ours")
    best = max(rates, key=rates.__getitem__)
    unit = f"M rows per {clock} second"
    return Result(
        name, ours, rates[best], best, unit, f">= {ratio}x", ours >= ratio * rates[best]
    )
