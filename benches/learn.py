"""learn.*: accuracy, traffic and speed on Elec2, and forecasts of nine grid zones."""

import csv
import json
import os
import statistics
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from harness import ROOT, Result, alternate, cargo_build, cost_of, python_with

DATA = Path(os.environ.get("JADEFLOW_TEST_DATA", ROOT.parent / "shared" / "data"))
ELEC2 = DATA / "elec2" / "elec.csv"
SEEDS = 8
PERIODS = (1, 2, 3, 5, 10, 25)


@dataclass
class Fleet:
    """The means over all seeds of a replay."""

    flags: str
    percent: float
    megabytes: float


def run() -> Iterator[Result]:
    jadeflow = cargo_build("jadeflow-cli", "jadeflow")
    bench = cargo_build("jadeflow-benches", "learn")
    river = [python_with("river"), ROOT / "benches/peers/online.py", ELEC2]
    peers = printed(*river)
    print(peers, file=sys.stderr)

    best = max(peers, key=lambda name: peers[name]["accuracy"])
    single = 100 * learn(jadeflow, "")["accuracy"]
    peer = 100 * peers[best]["accuracy"]
    met = single >= 91.5
    yield Result("learn.single", single, peer, f"River {best}", "%", ">= 91.5", met)

    yield from fleets(jadeflow)
    yield from speeds(bench, river, max(peers, key=lambda name: peers[name]["rate"]))
    yield forecast(jadeflow)

    live = printed(bench, "live", ELEC2)
    print(live, file=sys.stderr)
    ours = 100 * live["accuracy"]
    replay = 100 * learn(jadeflow, "--learners 5 --steady")["accuracy"]
    name, met = "the replay under like delays", abs(ours - replay) <= 1
    yield Result("learn.live", ours, replay, name, "%", "within 1 point", met)


def fleets(jadeflow: Path) -> Iterator[Result]:
    ours = fleet(jadeflow, "--learners 5")
    fixed = (fleet(jadeflow, f"--learners 5 {flags}") for flags in fixed_policies())
    best = max(fixed, key=lambda run: (round(run.percent, 2), -run.megabytes))
    yield Result(
        id="learn.fleet",
        ours=ours.percent,
        peer=best.percent,
        peer_name=f"the best fixed policy ({best.flags})",
        unit="%",
        target=">= 87, and >= the peer",
        met=ours.percent >= max(87, best.percent),
    )
    yield Result(
        id="learn.fleet.bytes",
        ours=ours.megabytes,
        peer=best.megabytes,
        peer_name=f"the best fixed policy ({best.flags})",
        unit="MB",
        target="<= 2, and <= 1/3 of the peer",
        met=ours.megabytes <= min(2, best.megabytes / 3),
    )
    many = fleet(jadeflow, "--learners 20").percent
    alone = fleet(jadeflow, "--learners 20 --sync none").percent
    met = many >= alone + 4
    yield Result("learn.many", many, alone, "no sync", "%", ">= +4 points", met)


def fixed_policies() -> Iterator[str]:
    yield from ("--sync none", "--sync static")
    for period in PERIODS:
        rules = ["all", "bounded", "async"]
        rules += [f"quorum --quorum {count}" for count in (1, 2, 3)]
        rules += [f"deadline --deadline {ticks}" for ticks in (1, 2, 4)]
        yield from (f"--sync {rule} --period {period}" for rule in rules)


def speeds(bench: Path, river: list[Path], fastest: str) -> Iterator[Result]:
    modes = ("plain", "linfa", "default", "synced")
    contenders = {mode: partial(printed, bench, mode, ELEC2) for mode in modes}
    rates = alternate(
        {**contenders, "river": lambda: printed(*river, fastest)[fastest]["rate"]},
        runs=7,
    )
    for mode, peer, name, factor in (
        ("plain", "linfa", "linfa-bayes", 20),
        ("default", "river", f"River {fastest}", 2),
    ):
        yield Result(
            id=f"learn.speed.{mode}",
            ours=rates[mode] / 1e6,
            peer=rates[peer] / 1e6,
            peer_name=name,
            unit="M rows/s",
            target=f">= {factor}x",
            met=rates[mode] >= factor * rates[peer],
        )


def forecast(jadeflow: Path) -> Result:
    with open(DATA / "grid" / "zones.csv") as file:
        zones = list(csv.DictReader(file))
    report = printed(
        jadeflow,
        "backtest",
        *(DATA / "grid" / f"{zone['zone']}.csv" for zone in zones),
        *("--tz", ",".join(zone["timezone"] for zone in zones)),
        *("--value", "cleaned demand (MW)", "--file-tz", "UTC"),
        *("--stamp", "end", "--interval", "1h", "--horizon", "24h", "--format", "json"),
    )
    worst = max(zone["mape"] / zone["baseline_mape"] for zone in report["series"])
    print(f"worst zone {worst:.3f}, coverage {report['coverage']:.3f}", file=sys.stderr)
    return Result(
        id="learn.forecast",
        ours=report["mape"],
        peer=report["baseline_mape"],
        peer_name="the same hour yesterday",
        unit="% MAPE",
        target="<= 0.84x, and no zone worse",
        met=report["mape"] <= 0.84 * report["baseline_mape"] and worst <= 1,
    )


def fleet(jadeflow: Path, flags: str) -> Fleet:
    runs = [learn(jadeflow, f"{flags} --seed {seed}") for seed in range(SEEDS)]
    percent = 100 * statistics.mean(run["accuracy"] for run in runs)
    megabytes = statistics.mean(run["bytes"] for run in runs) / 1e6
    print(f"{flags}: {percent:.2f}% on {megabytes:.2f} MB", file=sys.stderr)
    return Fleet(flags, percent, megabytes)


def learn(jadeflow: Path, flags: str) -> Any:
    arguments = f"--label class --format json {flags}".split()
    return printed(jadeflow, "learn", ELEC2, *arguments)


def printed(*command: str | Path) -> Any:
    return json.loads(cost_of(*command).output)
