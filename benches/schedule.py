"""Tail-latency SLOs: queue orders, scalers, predictions and placement beside baselines."""

import json
import sys
from bisect import bisect_left
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from typing import Any

from harness import ROOT, Result, cargo_build, cost_of

Row = dict[str, Any]

VECTORS = ROOT / "runtime/schedule/tests/slo.json"
SEEDS = 4
# Where each policy's highest load is sought, in thousandths.
LOADS = {
    "fifo": range(360, 422, 2),
    "tailguard": range(600, 662, 2),
    "deadline": range(750, 812, 2),
}
# Changes to scenario Q, none of which was used in tuning the queue.
OTHER_MIXES = {
    "three-classes": "--nodes 60 --fanout 2,12,60 --slo p99=12s,p99=25s,p99=50s",
    "percentiles": "--nodes 40 --fanout 1,5,40 --slo p95=10s,p99.5=40s",
    "lognormal": "--nodes 50 --fanout 1,7,50 --sigma 0.7 --slo p99=18s,p99=45s",
    "one-class": "--nodes 80 --fanout 1,8,80 --slo p99=20s",
}
LIVE_LOADS = [hundredths / 100 for hundredths in range(30, 92, 2)]
LIVE_SECONDS = 60
LOOP_SECONDS = 60
PLACERS = ["tstss", "kubernetes-affinity", "heft-cloud"]
# An HPA's period and hold in seconds, and the targets to try, in percent.
DEFAULT_HPA = (15, 300, range(58, 73))
TUNED_HPAS = [
    (period, hold, range(76, 91))
    for period, hold in [(2, 5), (2, 10), (3, 5), (3, 10), (5, 10)]
]


def run() -> Iterator[Result]:
    yield paper()
    yield from load()
    yield from other_mixes()
    yield from pods()
    yield prediction("schedule.predict", sigma=1)
    yield prediction("schedule.predict.heavier", sigma=1.5)
    yield live()
    yield triple()
    yield overhead()
    yield from tasks()
    yield from control_loop()


def paper() -> Result:
    """The largest error of any figure, as a share of its tolerance."""
    errors = []
    for case in json.loads(VECTORS.read_text())["simulation"]:
        given = case["input"]
        if given["N"] == 100 and given["load"] in (0.45, 0.82):
            size = f"--clusters {given['N']} --nodes {given['n']}"
            [row] = sim(f"paper {size} --jobs {given['jobs']} --load {given['load']}")
            errors += [
                abs(row[name] - expected) / case["abs_tol"][name]
                for name, expected in case["expected"].items()
            ]
    worst = max(errors)
    unit = "error / tolerance"
    return Result("schedule.paper", worst, None, None, unit, "<= 1", worst <= 1)


def load() -> Iterator[Result]:
    best = highest_load("deadline")
    ours, tail = best["load"], best["p999_over_slo"]
    for id, peer, ratio in [
        ("schedule.load", "fifo", 2),
        ("schedule.load.tailguard", "tailguard", 1.15),
    ]:
        theirs = highest_load(peer)["load"]
        met = ours >= ratio * theirs
        yield Result(id, ours, theirs, peer, "highest load", f">= {ratio}x", met)
    unit = "p99.9 / SLO"
    yield Result("schedule.load.p999", tail, None, None, unit, "<= 3.5", tail <= 3.5)


def highest_load(policy: str) -> Row:
    loads = [thousandths / 1000 for thousandths in LOADS[policy]]
    listed = ",".join(map(str, loads))
    [row] = sim(f"q --policy {policy} --seeds {SEEDS} --highest --load {listed}")
    if row["load"] == loads[-1]:
        raise RuntimeError(f"{policy} may bear more than the loads that were tried")
    return row


def other_mixes() -> Iterator[Result]:
    for name, changes in OTHER_MIXES.items():
        rows = sim(f"q --policy deadline,fifo --highest --seeds {SEEDS} {changes}")
        ours, fifo = (row["load"] for row in rows)
        id, met = f"schedule.load.{name}", ours >= 2 * fifo
        yield Result(id, ours, fifo, "fifo", "highest load", ">= 2x", met)


def pods() -> Iterator[Result]:
    [row] = sim(f"s --seeds {SEEDS}")
    ours = row["pods"]
    for id, ratio, (theirs, peer) in [
        ("schedule.pods", 0.5, cheapest([f"static:{n}" for n in range(21, 14, -1)])),
        ("schedule.pods.default-hpa", 0.6, cheapest_hpa(*DEFAULT_HPA)),
        ("schedule.pods.tuned-hpa", 0.9, min(cheapest_hpa(*h) for h in TUNED_HPAS)),
    ]:
        met = row["met"] and ours <= ratio * theirs
        yield Result(id, ours, theirs, peer, "pods per node", f"<= {ratio}x", met)


def cheapest_hpa(period: int, hold: int, targets: range) -> tuple[float, str]:
    return cheapest([f"hpa:{target / 100}:{period}:{hold}" for target in targets])


def cheapest(scalers: list[str]) -> tuple[float, str]:
    """Bisects `scalers`, safest first, for the fewest pods that meet every SLO."""
    passed, remaining = [], scalers
    while remaining:
        middle = len(remaining) // 2
        [row] = sim(f"s --policy fifo --seeds {SEEDS} --scaler {remaining[middle]}")
        if row["met"]:
            passed.append((row["pods"], remaining[middle]))
        remaining = remaining[middle + 1 :] if row["met"] else remaining[:middle]
    if not passed or passed[-1][1] == scalers[-1]:
        raise RuntimeError(f"the best setting lies beyond {scalers}")
    return min(passed)


def prediction(id: str, sigma: float) -> Result:
    """The worst error, at either load and with any seed, after a million jobs."""
    errors = [
        sim(f"predict --sigma {sigma} --load {load} --seed {seed}")[-1]["error_percent"]
        for load in (0.3, 0.7)
        for seed in range(1, SEEDS + 1)
    ]
    worst = max(map(abs, errors))
    return Result(id, worst, None, None, "% error in p99", "<= 10", worst <= 10)


def live() -> Result:
    ours, fifo = highest_live_load("deadline"), highest_live_load("fifo")
    met = ours >= 1.5 * fifo
    return Result("schedule.live", ours, fifo, "fifo", "highest load", ">= 1.5x", met)


def highest_live_load(order: str) -> float:
    def fails(load: float) -> bool:
        misses: dict[str, float] = fleet(f"mixed {order} {load} {LIVE_SECONDS}")
        return max(misses.values()) > 0.01

    passed = bisect_left(LIVE_LOADS, True, key=fails)
    if passed in (0, len(LIVE_LOADS)):
        raise RuntimeError(f"{order}'s highest load lies beyond those that were tried")
    return LIVE_LOADS[passed - 1]


def triple() -> Result:
    """A service's p99 once its pods have grown to bear three times its load."""
    phases = fleet("triple")
    ours, slo = phases["tripled"]["p99_ms"], phases["slo_ms"]
    met = phases["tripled"]["misses"] <= 0.01
    return Result("schedule.triple", ours, None, None, "p99 ms", f"<= {slo}", met)


def overhead() -> Result:
    p99 = fleet("overhead")["p99_ms"]
    return Result("schedule.overhead", p99, None, None, "p99 ms", "< 10", p99 < 10)


def tasks() -> Iterator[Result]:
    """Each baseline runs under both queue orders, and counts with its better one."""
    [ours] = sim(f"d --seeds {SEEDS}")
    rows = sim(
        f"d --seeds {SEEDS} --queue deadline,fifo --scheduler {','.join(PLACERS)}"
    )
    for kind, most in [("control", 1), ("sensitive", 0.5)]:
        key = f"{kind}_missed_percent"
        for peer in PLACERS:
            theirs = min(row[key] for row in rows if row["scheduler"] == peer)
            id = "schedule.tasks" + ("" if kind == "control" else ".sensitive")
            id += "" if peer == "tstss" else f".{peer}"
            met = ours[key] <= most
            yield Result(id, ours[key], theirs, peer, "% missed", f"<= {most}", met)


def control_loop() -> Iterator[Result]:
    """The example's misses beside batch work, and beside the same work as urgent."""
    binary = built("jadeflow-cli", "control-loop")
    printed = cost_of(binary, str(LOOP_SECONDS)).output.decode()
    print(printed, file=sys.stderr)
    _, beside_batch, beside_urgent = (
        float(line.split()[-3].rstrip("%")) for line in printed.splitlines()[1:]
    )
    id, peer = "schedule.tasks.live", "the same work, time-sensitive"
    met = beside_batch <= 1
    yield Result(id, beside_batch, beside_urgent, peer, "% missed", "<= 1", met)


def sim(arguments: str) -> list[Row]:
    command = f"sim {arguments} --format json"
    rows: list[Row] = figures(built("jadeflow-cli", "jadeflow"), command)
    return rows


def fleet(arguments: str) -> Row:
    row: Row = figures(built("jadeflow-benches", "fleet"), arguments)
    return row


def figures(binary: Path, arguments: str) -> Any:
    printed = json.loads(cost_of(binary, *arguments.split()).output)
    print(f"{arguments}: {json.dumps(printed)}", file=sys.stderr)
    return printed


built = cache(cargo_build)
