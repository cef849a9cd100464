"""Checks ours.parquet, and writes the same rows with Polars and with DuckDB."""

from datetime import UTC, datetime

import duckdb
import polars as pl

ours = pl.read_parquet("ours.parquet")
assert ours["t"].dt.epoch("ns").to_list() == [
    1705104000_000000001,
    1705104001_000000000,
]
assert ours.drop("t").rows() == [
    ('Zürich, "1"', 0.1, True, datetime(2024, 1, 14, tzinfo=UTC)),
    (None, None, None, None),
]
counted = duckdb.execute("SELECT count(*), count(meter), sum(kwh) FROM 'ours.parquet'")
assert counted.fetchall() == [(2, 1, 0.1)]

duckdb.sql(
    """COPY (FROM (VALUES
        (TIMESTAMP '2024-07-01 12:00:00.5', TIMESTAMPTZ '2024-07-01 12:00:00+00',
         DATE '2024-07-01', TIME '12:30:00', 0.1::FLOAT, -1.25::DECIMAL(9, 2),
         -1234567.5::DECIMAL(30, 3), 4000000000::UINTEGER, [1, 2], {name: 'Genève'}),
        (TIMESTAMP '2024-07-01 13:00:00', NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL)
    ) rows(wall, instant, day, clock, single, price, big, count, tags, site))
    TO 'duckdb.parquet'"""
)
pl.read_parquet("duckdb.parquet").write_parquet("polars.parquet")
