"""The flow workloads in DuckDB and Polars: `batch.py ENGINE QUERY SOURCE`.

It writes ENGINE.csv, and prints the CPU and wall seconds of the query alone.
"""

import sys
import time

import duckdb
import polars as pl
from polars.testing import assert_frame_equal

KWH = pl.col("kwh")
QUARTER = pl.col("ts").dt.truncate("15m")


def with_duckdb(_query: str, source: str) -> None:
    duckdb.sql("SET TimeZone = 'UTC'; SET preserve_insertion_order = false")
    duckdb.sql(
        f"""COPY (
            SELECT meter, time_bucket(INTERVAL 15 MINUTE, ts) AS start,
                start + INTERVAL 15 MINUTE AS "end", count(*) AS n, sum(kwh) AS total,
                min(kwh) AS low, max(kwh) AS high, avg(kwh) AS mean
            FROM read_csv('{source}', header = true, auto_detect = false, columns =
                {{ts: 'TIMESTAMP', meter: 'VARCHAR', kwh: 'DOUBLE', voltage: 'DOUBLE'}})
            WHERE voltage > 200 GROUP BY meter, start
        ) TO 'duckdb.csv'"""
    )


def with_polars(query: str, source: str) -> None:
    meters, size = scan(source), "15m"
    match query:
        case "quarter-hours":
            healthy = meters.filter(pl.col("voltage") > 200)
            windows = healthy.group_by("meter", start=QUARTER).agg(
                n=pl.len(),
                total=KWH.sum(),
                low=KWH.min(),
                high=KWH.max(),
                mean=KWH.mean(),
            )
        case "as-of":
            prices = scan("prices.csv")
            priced = meters.join_asof(
                prices, on="ts", by="meter", check_sortedness=False
            )
            cost = (KWH * pl.col("price")).sum()
            windows = priced.group_by("meter", start=QUARTER).agg(cost=cost)
        case "local-days":
            size = "1d"
            day = pl.col("ts").dt.convert_time_zone("Europe/Paris").dt.truncate(size)
            windows = meters.group_by("meter", start=day).agg(
                n=pl.len(), total=KWH.sum()
            )
        case _:
            p95 = KWH.quantile(0.95, "linear")
            windows = meters.group_by("meter", start=QUARTER).agg(p95=p95)
    windows.with_columns(end=pl.col("start").dt.offset_by(size)).sink_csv("polars.csv")


def scan(source: str) -> pl.LazyFrame:
    rows = pl.scan_ndjson(source) if source.endswith(".jsonl") else pl.scan_csv(source)
    with open(source) as lines:
        first_stamp = lines.read(200).split("Z")[0]
    pattern = "%Y-%m-%dT%H:%M:%S%.6fZ" if "." in first_stamp else "%Y-%m-%dT%H:%M:%SZ"
    return rows.with_columns(pl.col("ts").str.to_datetime(pattern))


def compare(ours: str, theirs: str) -> None:
    def read(path: str) -> pl.DataFrame:
        times = pl.col("start", "end").str.slice(0, 19).str.replace(" ", "T")
        rows = pl.read_csv(path).rename({"series": "meter"}, strict=False)
        return rows.with_columns(times).sort("meter", "start")

    assert_frame_equal(read(ours), read(theirs), check_column_order=False, rel_tol=1e-9)


if __name__ == "__main__":
    action, *arguments = sys.argv[1:]
    if action == "compare":
        compare(*arguments)
    else:
        cpu, wall = time.process_time(), time.perf_counter()
        {"duckdb": with_duckdb, "polars": with_polars}[action](*arguments)
        print([time.process_time() - cpu, time.perf_counter() - wall])
