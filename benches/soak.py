"""Half an hour of writes, jobs and changing keys, with a graph and a model at work."""

import json
import os
import random
import statistics
import subprocess
import sys
import time
from collections.abc import Iterator

from databases import Server, command, jadeflow, jadeflow_binary
from harness import Result
from store import iso

MINUTES = float(os.environ.get("JADEFLOW_SOAK_MINUTES", "30"))
SERIES = 2000
NEW_KEYS_A_SECOND = 100

MODEL = """
[models.rising]
server = 'edge'
sensor = 'power'
tick = '1s'
label = 'lead(value) > value'
features = ['value', 'lag(value)']
"""
GRAPH = """
sources.power = { type = 'sensor', sensor = 'power', lateness = '2s' }
steps.used = { type = 'energy', input = 'power', size = '10s', max_gap = '10s', forget = '1m' }
steps.total = { type = 'window', input = 'used', size = '10s', by = [], aggregate = { kwh = 'sum(energy)' } }
steps.each = { type = 'window', input = 'power', size = '10s', by = ['key'], aggregate = { watts = 'max(value)' } }
steps.high = { type = 'threshold', input = 'power', above = 999, forget = '1m' }
sinks.total = { type = 'file', input = 'total', path = 'total.csv' }
sinks.each = { type = 'file', input = 'each', path = 'each.csv' }
sinks.high = { type = 'file', input = 'high', path = 'high.csv' }
"""


def run() -> Iterator[Result]:
    with jadeflow(more="sensors.power.unit = 'W'\n" + MODEL) as server:
        (server.folder / "soak.toml").write_text(GRAPH)
        subprocess.check_call(
            [jadeflow_binary(), "submit", "soak.toml"], cwd=server.folder
        )
        memory, wal = zip(*soak(server))
        status = command(server, "status")
        print(json.dumps([status["graphs"], status["models"]]), file=sys.stderr)
        if status["graphs"][0]["state"] != "running":
            raise RuntimeError("the graph has stopped")
    sixth = len(memory) // 6
    means = [statistics.mean(memory[n * sixth :][:sixth]) for n in range(6)]
    print(f"MB in each sixth: {[round(mean) for mean in means]}", file=sys.stderr)
    # The first sixth fills the caches.
    growth = means[-1] / means[1]
    unit = "last sixth over second"
    yield Result("soak.memory", growth, None, None, unit, "<= 1.1", growth <= 1.1)
    yield Result("soak.wal", max(wal), None, None, "MB", "<= 64", max(wal) <= 64)


def soak(server: Server) -> Iterator[tuple[float, float]]:
    """Each second's resident memory and write-ahead log, in megabytes."""
    generator, start = random.Random(0), int(time.time())
    wal = server.folder / ".jadeflow/hosts/edge/store.sqlite-wal"
    for second in range(int(MINUTES * 60)):
        time.sleep(max(0, start + second - time.time()))
        stamps = [(key, second) for key in keys_at(second)]
        if second % 10 == 0:
            then = max(0, second - 60)
            stamps += [(key, then) for key in generator.sample(keys_at(then), 20)]
        lines = (
            f"power,meter=m{key} watts={generator.uniform(0, 1000):.1f} {start + when}\n"
            for key, when in stamps
        )
        server.post("/write?precision=s", ["".join(lines).encode()])
        recent = ["--from", iso(start + second - 60), "--by", "key", "--agg", "p95"]
        question = ["--every", "1m"] if second % 30 == 0 else recent
        command(server, "query", "power", "--timeout", "30s", *question)
        yield server.figure("status", "VmRSS") * 1024 / 1e6, wal.stat().st_size / 1e6


def keys_at(second: int) -> range:
    first = second * NEW_KEYS_A_SECOND
    return range(first, first + SERIES)
