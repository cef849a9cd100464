"""Daily totals from untidy files, in Polars.

`untidy.py write FORM FILE` makes a file. `untidy.py read FORM FILE` writes polars.csv,
and prints the CPU and wall seconds of the query alone.
"""

import gzip
import sys
import time
from pathlib import Path

import polars as pl

METERS = 20
HALF_HOURS = 48 * 5_000
RFC_3339 = "%Y-%m-%dT%H:%M:%SZ"
DAY_FIRST = "%d.%m.%Y %H:%M"
TS, VALUE = pl.col("ts"), pl.col("value")


def readings() -> pl.DataFrame:
    row = pl.int_range(METERS * HALF_HOURS)
    return pl.select(
        ts=pl.datetime(2010, 1, 1) + pl.duration(minutes=row // METERS * 30),
        meter=pl.format("Zürich-Süd {}", row % METERS),
        value=(row.hash(1) % 500_000).cast(pl.Float64) / 100,
    )


def write(form: str, path: Path) -> None:
    rows = readings()
    plain = rows.with_columns(TS.dt.to_string(RFC_3339))
    match form:
        case "european":
            digits = VALUE.cast(pl.Decimal(scale=2)).cast(pl.String)
            commas = digits.str.replace(".", ",", literal=True)
            table = rows.select(
                date=TS.dt.to_string("%d.%m.%Y"),
                time=TS.dt.to_string("%H:%M"),
                meter="meter",
                value=commas.str.replace(r"^(\d)(\d{3}),", "$1.$2,"),
            ).write_csv(separator=";", line_terminator="\r\n")
            path.write_bytes(f"Lastgang\r\n{table}".encode("utf-8-sig"))
        case "ranges":
            ends = [TS, TS.dt.offset_by("30m")]
            texts = [end.dt.to_string(DAY_FIRST) for end in ends]
            rows.with_columns(pl.concat_str(texts, separator=" - ")).write_csv(path)
        case "utf-16" | "windows-1252":
            path.write_bytes(plain.write_csv().encode(form))
        case "gzip":
            path.write_bytes(gzip.compress(plain.write_csv().encode(), 6))
        case "json":
            plain.write_json(path)
        case "meter-columns":
            plain.pivot("meter", index="ts").write_csv(path)
        case _:
            days = rows.select(
                "meter", "value", date=TS.dt.date(), time=TS.dt.to_string("%H:%M")
            )
            days.pivot("time", index=["date", "meter"]).write_csv(path)


def scan(form: str, path: Path) -> pl.LazyFrame:
    stamps = TS.str.to_datetime(RFC_3339)
    match form:
        case "european":
            rows = pl.scan_csv(path, separator=";", skip_rows=1, infer_schema=False)
            day = pl.col("date").str.to_date("%d.%m.%Y")
            digits = VALUE.str.replace(".", "", literal=True)
            return rows.with_columns(
                digits.str.replace(",", ".", literal=True).cast(pl.Float64),
                ts=day.dt.combine(pl.col("time").str.to_time("%H:%M")),
            )
        case "ranges":
            starts = TS.str.slice(0, 16).str.to_datetime(DAY_FIRST)
            return pl.scan_csv(path).with_columns(starts)
        case "utf-16" | "windows-1252":
            return pl.read_csv(path, encoding=form).lazy().with_columns(stamps)
        case "gzip":
            return pl.scan_csv(path).with_columns(stamps)
        case "json":
            return pl.read_json(path).lazy().with_columns(stamps)
        case "meter-columns":
            wide = pl.scan_csv(path).with_columns(stamps)
            return wide.unpivot(index="ts", variable_name="meter")
        case _:
            wide = pl.scan_csv(path).with_columns(pl.col("date").str.to_date("%F"))
            cells = wide.unpivot(index=["date", "meter"], variable_name="time")
            clock = pl.col("time").str.to_time("%H:%M")
            return cells.with_columns(ts=pl.col("date").dt.combine(clock))


def read(form: str, path: Path) -> None:
    days = scan(form, path).group_by("meter", start=TS.dt.truncate("1d"))
    totals = days.agg(n=pl.len(), total=VALUE.sum())
    totals.with_columns(end=pl.col("start").dt.offset_by("1d")).sink_csv("polars.csv")


if __name__ == "__main__":
    action, form, file = sys.argv[1:]
    cpu, wall = time.process_time(), time.perf_counter()
    {"write": write, "read": read}[action](form, Path(file))
    print([time.process_time() - cpu, time.perf_counter() - wall])
