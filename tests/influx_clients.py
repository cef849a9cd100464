"""Writes to ADDRESS with TOKEN through InfluxDB's clients, once in each precision."""

import sys
from collections.abc import Callable
from datetime import UTC, datetime
from importlib import import_module
from typing import Any

# Their type hints are partial.
one, two = import_module("influxdb"), import_module("influxdb_client")
address, token = sys.argv[1:]


def point(meter: str, watts: float, hour: int) -> dict[str, Any]:
    return {
        "measurement": "power",
        "tags": {"meter": f"{meter}, a=b", "site": "Zürich"},
        "fields": {"watts": watts, "note": 'say "hi"\nagain', "on": True},
        "time": datetime(2024, 1, 1, hour, tzinfo=UTC),
    }


def assert_refused(write: Callable[[], object], reason: str) -> None:
    try:
        write()
    except (one.exceptions.InfluxDBClientError, two.rest.ApiException) as error:
        assert reason in str(error), error
    else:
        raise AssertionError(f"nothing was said of {reason}")


def version_one(password: str, gzip: bool = False) -> Any:
    host, port = address.split(":")
    return one.InfluxDBClient(host, port, "me", password, "town", gzip=gzip)


def version_two(token: str, gzip: bool = False) -> Any:
    client = two.InfluxDBClient(f"http://{address}", token, org="us", enable_gzip=gzip)
    assert client.ping()
    return client.write_api(two.client.write_api.SYNCHRONOUS)


assert version_one(token).ping()
version_one(token).create_database("town")
for watts, unit in enumerate(["n", "u", "ms", "s", "m", "h"], 1):
    points = [point("one", watts, watts)]
    version_one(token, gzip=watts > 3).write_points(points, time_precision=unit)
for watts, unit in enumerate(["ns", "us", "ms", "s"], 1):
    record = point("two", float(watts), watts + 2)
    version_two(token, gzip=watts > 2).write("town", "us", record, unit)

assert_refused(lambda: version_one("no").write_points(points), "token")
assert_refused(lambda: version_two("no").write("town", "us", record), "token")
assert_refused(lambda: version_two(token).write("town", "us", "power"), "lacks a field")
