"""The store, beside VictoriaMetrics and InfluxDB: writes over HTTP, and jobs from a client."""

import math
import random
import time
from collections.abc import Callable, Iterable, Iterator
from datetime import UTC, datetime
from functools import partial
from itertools import accumulate, islice
from pathlib import Path

from databases import Server, command, influxdb, jadeflow, victoria_metrics
from harness import Result, alternate_figures

SERIES, ROUNDS, STEP = 1000, 10_000, 10
READINGS = SERIES * ROUNDS
START, HOUR = 1_704_067_200, 3600
WHOLE = range(START, START + ROUNDS * STEP)
UNALIGNED = range(START + 5017, START + 93_043)
QUERIES = ["summary", "hourly", "raw"]
SQUARES = """sources.power = { type = "sensor", sensor = "power" }
[steps.squares]
type = "aggregate"
input = "power"
by = "key"
aggregate.squares = "sum(value * value)"
"""

Figures = dict[str, float]
# Each number of an answer, by its key or hour and its column.
Answer = dict[tuple[str, str], float]
# The first answer to each question, which all later ones must match.
answers: dict[tuple[str, range], Answer] = {}


def run() -> Iterator[Result]:
    walks = [random_walk(series) for series in range(SERIES)]
    posts = list(in_posts(in_rounds(walks, ROUNDS), 5000))
    corrections = list(in_posts(correct(walks), 5000))
    corrected = list(in_posts(in_rounds(walks, ROUNDS), 5000))
    figures = alternate_figures(
        {
            "ours": partial(ours, posts, [], WHOLE),
            "VictoriaMetrics": partial(victoria, posts, WHOLE),
            "InfluxDB": partial(influx, posts),
        }
    )
    yield compare("ingest", "rate", figures, "M readings per CPU-second", 2.5)
    for query in QUERIES:
        yield compare(f"query.{query}", query, figures, "ms", -speed_up(query))
    size, peers = (figures[name]["size"] for name in ("ours", "VictoriaMetrics"))
    unit = "bytes a reading"
    yield Result(
        "store.size", size, peers, "VictoriaMetrics", unit, "<= 1.6", size <= 1.6
    )
    yield compare("size.memory", "peak", figures, "MB", -3)

    # VictoriaMetrics cannot replace a value, so it gets the right ones from the start.
    figures = alternate_figures(
        {
            "ours": partial(ours, posts, corrections, UNALIGNED),
            "VictoriaMetrics": partial(victoria, corrected, UNALIGNED),
        }
    )
    for query in QUERIES:
        name = f"query.{query}.corrected"
        yield compare(name, query, figures, "ms", -speed_up(query))
    for name, wear in [("polled", polled_wear()), ("day", whole_day_wear(walks))]:
        unit = "MB a day"
        yield Result(
            f"store.wear.{name}", wear, None, None, unit, "<= 120", wear <= 120
        )


def speed_up(query: str) -> float:
    return 1 if query == "raw" else 10


def compare(
    name: str, figure: str, figures: dict[str, Figures], unit: str, ratio: float
) -> Result:
    """A negative ratio says that less is better."""
    own, peer = (figures[side][figure] for side in ("ours", "VictoriaMetrics"))
    target = f">= {ratio}x" if ratio > 0 else f"<= 1/{-ratio}"
    met = own >= ratio * peer if ratio > 0 else own <= peer / -ratio
    return Result(f"store.{name}", own, peer, "VictoriaMetrics", unit, target, met)


def random_walk(seed: int) -> list[int]:
    """In thousandths."""
    generator = random.Random(seed)
    steps = (round(generator.gauss(0, 100)) for _ in range(ROUNDS - 1))
    return list(accumulate(steps, initial=generator.randrange(100_000, 500_000)))


def line(series: int, turn: int, thousandths: int) -> str:
    stamp = f"{START + turn * STEP}000000000"
    return f"power,meter=m{series:04} watts={thousandths / 1000} {stamp}\n"


def in_rounds(walks: list[list[int]], rounds: int) -> Iterator[str]:
    for turn in range(rounds):
        yield from (line(n, turn, walk[turn]) for n, walk in enumerate(walks))


def correct(walks: list[list[int]]) -> Iterator[str]:
    """Changes one reading in a hundred, in no order."""
    generator = random.Random(0)
    for place in generator.sample(range(READINGS), READINGS // 100):
        series, turn = divmod(place, ROUNDS)
        walks[series][turn] += generator.randrange(1, 1000)
        yield line(series, turn, walks[series][turn])


def in_posts(lines: Iterator[str], length: int) -> Iterator[bytes]:
    while post := "".join(islice(lines, length)):
        yield post.encode()


def ingest(server: Server, posts: list[bytes], settle: Callable[[], None]) -> Figures:
    before = server.cpu_seconds()
    server.post("/write?db=town", posts)
    settle()
    return {
        "rate": READINGS / 1e6 / (server.cpu_seconds() - before),
        "peak": server.figure("status", "VmHWM") * 1024 / 1e6,
    }


def ours(posts: list[bytes], corrections: list[bytes], times: range) -> Figures:
    with jadeflow() as server:
        figures = ingest(server, posts, lambda: None)
        server.post("/write", corrections)
        (server.folder / "squares.toml").write_text(SQUARES)
        questions = {
            "summary": ["power", "--by", "key"],
            "hourly": ["power", "--every", "1h", "--agg", "avg"],
            "raw": ["--graph", "squares.toml"],
        }
        for query, question in questions.items():
            question += ["--from", iso(times.start), "--to", iso(times.stop)]
            # Jobs arrive at random, and so seldom enough that few meet.
            pace = ["--rate", "1.5" if query == "raw" else "10", "--for", "4s"]
            figures[query] = command(server, "load", *question, *pace)["p50_ms"]
            answer = {
                (row.get("key") or row["start"], column): number
                for row in command(server, "query", *question)["rows"]
                for column, number in row.items()
                if not isinstance(number, str)
            }
            check(query, times, answer)
    return figures | {"size": size_of(server.folder.rglob("store.sqlite*"))}


def victoria(posts: list[bytes], times: range) -> Figures:
    """Its windows leave out their start and take in their end, so they end 1 ms early."""
    with victoria_metrics() as server:
        figures = ingest(server, posts, partial(server.post, "/internal/force_flush"))
        server.post("/internal/force_merge")
        time.sleep(5)
        for query, function in [("summary", "rollup"), ("raw", "sum2_over_time")]:
            figures[query], reply = server.ask(
                "/api/v1/query",
                query=f"{function}(power_watts[{len(times)}s])",
                time=f"{times.stop - 1}.999",
                nocache=1,
            )
            answer = {
                (labels["meter"], labels.get("rollup", "squares")): float(number)
                for row in reply["data"]["result"]
                for labels, (_, number) in [(row["metric"], row["value"])]
            }
            check(query, times, answer)
        # Only whole hours, since it cannot cut the first and the last to the range.
        figures["hourly"], reply = server.ask(
            "/api/v1/query_range",
            query="avg(avg_over_time(power_watts[1h]))",
            start=f"{math.ceil(times.start / HOUR) * HOUR + HOUR - 1}.999",
            end=times.stop,
            step="1h",
            nocache=1,
        )
        means = reply["data"]["result"][0]["values"]
        answer = {(iso(round(end) - HOUR), "avg"): float(mean) for end, mean in means}
        check("hourly", times, answer)
    return figures | {"size": size_of(server.folder.glob("[di]*/**/*"))}


def influx(posts: list[bytes]) -> Figures:
    with influxdb() as server:
        figures = ingest(server, posts, lambda: None)
        within = f"time >= '{iso(WHOLE.start)}' AND time < '{iso(WHOLE.stop)}'"
        means = "mean(watts) AS avg"
        summary = f"count(watts), sum(watts), min(watts), max(watts), {means}"
        questions = {"summary": (summary, "meter"), "hourly": (means, "time(1h)")}
        for query, (columns, groups) in questions.items():
            select = f"SELECT {columns} FROM power WHERE {within} GROUP BY {groups}"
            figures[query], reply = server.ask("/query", db="town", q=select)
            answer = {
                (series.get("tags", {}).get("meter", row[0]), column): number
                for series in reply["results"][0]["series"]
                for row in series["values"]
                for column, number in zip(series["columns"][1:], row[1:])
            }
            check(query, WHOLE, answer)
    files = [*server.folder.glob("data/**/*.tsm"), *server.folder.glob("wal/**/*")]
    return figures | {"size": size_of(files)}


def check(query: str, times: range, answer: Answer) -> None:
    first = answers.setdefault((query, times), answer)
    least = len(times) // HOUR - 1 if query == "hourly" else SERIES
    agree = all(math.isclose(first[cell], number) for cell, number in answer.items())
    if len(answer) < least or not agree:
        raise RuntimeError(f"the answers to {query} differ")


def polled_wear() -> float:
    """A minute and a half of the slow node, at its own pace."""
    seconds = 9 * STEP
    with jadeflow(f"type = 'simulator', meters = 100, interval = '{STEP}s'") as server:
        time.sleep(1.5 * STEP - time.time() % STEP)
        return written(server, partial(time.sleep, seconds)) * 24 * HOUR / seconds


def whole_day_wear(walks: list[list[int]]) -> float:
    """A day's commits of that node with no pause, so that seals and checkpoints count."""
    posts = in_posts(in_rounds(walks[:100], 24 * HOUR // STEP), 100)
    with jadeflow() as server:
        return written(server, partial(server.post, "/write", posts))


def written(server: Server, work: Callable[[], None]) -> float:
    """The megabytes that the server sends to the disk meanwhile."""
    before = server.figure("io", "write_bytes")
    work()
    return (server.figure("io", "write_bytes") - before) / 1e6


def size_of(files: Iterable[Path]) -> float:
    return sum(file.stat().st_size for file in files if file.is_file()) / READINGS


def iso(seconds: int) -> str:
    return datetime.fromtimestamp(seconds, UTC).strftime("%Y-%m-%dT%H:%M:%SZ")
