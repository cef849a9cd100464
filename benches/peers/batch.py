"""The flow workloads in DuckDB and Polars. Prints the CPU and wall seconds of the query alone."""

import sys
import time

import duckdb
import polars as pl
from polars.testing import assert_frame_equal


def with_duckdb(source: str, target: str) -> None:
    duckdb.sql("SET TimeZone = 'UTC'; SET preserve_insertion_order = false")
    duckdb.sql(
        f"""COPY (
            SELECT meter, time_bucket(INTERVAL 15 MINUTE, ts) AS start,
                start + INTERVAL 15 MINUTE AS "end", count(*) AS n, sum(kwh) AS total,
                min(kwh) AS low, max(kwh) AS high, avg(kwh) AS mean
            FROM read_csv('{source}', header = true, auto_detect = false, columns =
                {{ts: 'TIMESTAMP', meter: 'VARCHAR', kwh: 'DOUBLE', voltage: 'DOUBLE'}})
            WHERE voltage > 200 GROUP BY meter, start
        ) TO '{target}'"""
    )


def with_polars(source: str, target: str) -> None:
    kwh = pl.col("kwh")
    stamp = pl.col("ts").str.to_datetime("%Y-%m-%dT%H:%M:%SZ")
    (
        pl.scan_csv(source)
        .filter(pl.col("voltage") > 200)
        .group_by("meter", start=stamp.dt.truncate("15m"))
        .agg(
            n=pl.len(), total=kwh.sum(), low=kwh.min(), high=kwh.max(), mean=kwh.mean()
        )
        .with_columns(end=pl.col("start") + pl.duration(minutes=15))
        .sink_csv(target)
    )


def compare(ours: str, theirs: str) -> None:
    def read(path: str) -> pl.DataFrame:
        times = pl.col("start", "end").str.slice(0, 19).str.replace(" ", "T")
        return pl.read_csv(path).with_columns(times).sort("meter", "start")

    assert_frame_equal(read(ours), read(theirs), check_column_order=False, rel_tol=1e-9)


if __name__ == "__main__":
    action, *paths = sys.argv[1:]
    cpu, wall = time.process_time(), time.perf_counter()
    {"duckdb": with_duckdb, "polars": with_polars, "compare": compare}[action](*paths)
    print(time.process_time() - cpu, time.perf_counter() - wall)
