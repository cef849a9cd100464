"""How fast each feed and sink is, and durable MQTT ingest beside mosquitto_sub."""

import json
import socket
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from databases import (
    Server,
    command,
    free_port,
    fresh,
    influxdb,
    jadeflow,
    jadeflow_binary,
    serving,
    victoria_metrics,
)
from harness import ROOT, Result, alternate, cost_of, python_with

MESSAGES = 200_000
METERS = 1000
START = 1_704_067_200
PICK = "value = 'ENERGY.Power', time = 'Time'"


def run() -> Iterator[Result]:
    for version, name in [("5", "mqttv5"), ("3.1.1", "mqttv311")]:
        for how, is_backlog in [("live", False), ("backlog", True)]:
            rates = mqtt_rates(version, name, is_backlog)
            ours, peer = rates["ours"], rates["peer"]
            title, met = f"devices.mqtt{version}.{how}", ours >= 0.8 * peer
            yield Result(title, ours, peer, "mosquitto_sub", "/s", ">= 0.8x", met)
    for title, rate in [*feed_rates(), *sink_rates()]:
        yield Result(f"devices.{title}", rate, None, None, "/s", "none", True)


def payload(number: int) -> str:
    energy = {"Total": number / 1000, "Power": number % 3000, "Voltage": 230.1}
    return json.dumps({"Time": START + number // METERS, "ENERGY": energy})


@contextmanager
def mosquitto() -> Iterator[Server]:
    folder, port = fresh("mosquitto"), free_port()
    (folder / "config").write_text(
        f"listener {port} 127.0.0.1\nallow_anonymous true\n"
        "max_queued_messages 1000000\nmax_inflight_messages 0\nset_tcp_nodelay true\n"
    )
    with serving(folder, port, "mosquitto", "-c", "config") as server:
        yield server


def packet(kind: int, body: bytes) -> bytes:
    size = len(body)
    length = [size] if size < 128 else [size % 128 + 128, size // 128]
    return bytes([kind, *length]) + body


def text(content: str) -> bytes:
    return len(content).to_bytes(2) + content.encode()


def publish(port: int, packets: list[bytes]) -> None:
    """Sends 1,000 at a time, far faster than mosquitto_pub, so that it holds nothing back."""
    with socket.create_connection(("127.0.0.1", port)) as stream:
        answers = stream.makefile("rb")
        stream.sendall(packet(0x10, text("MQTT") + b"\x04\x02\0\0" + text("bench")))
        answers.read(4)
        for start in range(0, len(packets), 1000):
            stream.sendall(b"".join(packets[start : start + 1000]))
            answers.read(4000)


def stored(server: Server) -> int:
    return int(sensor(server)["read"])


def sensor(server: Server) -> dict[str, str]:
    """The status of `power`, which a host that has just started may not have yet."""
    nodes = command(server, "status")["clusters"][0]["nodes"]
    sensors = nodes[0]["sensors"] if nodes else []
    return dict(sensors[0]) if sensors else {"read": "0", "state": "connecting"}


def until(has_come: Callable[[], bool]) -> None:
    deadline = time.monotonic() + 300
    while not has_come():
        if time.monotonic() > deadline:
            raise TimeoutError
        time.sleep(0.1)


def mqtt_rates(version: str, name: str, is_backlog: bool) -> dict[str, float]:
    """From the first message sent or, with a backlog, from when the subscriber is back."""
    packets = [
        packet(
            0x32,
            text(f"tele/m{number % METERS}/SENSOR")
            + (1 + number % 60_000).to_bytes(2)
            + payload(number).encode(),
        )
        for number in range(MESSAGES)
    ]

    def ours() -> float:
        with mosquitto() as broker:
            source = f"type = 'mqtt', broker = '127.0.0.1:{broker.port}', {PICK}"
            source += f", topic = 'tele/+/SENSOR', version = '{version}'"
            with jadeflow(source) as host:
                until(lambda: sensor(host)["state"] == "ready")
                if not is_backlog:
                    started = time.perf_counter()
                    publish(broker.port, packets)
                    return finish(host, started)
            publish(broker.port, packets)
            line: list[str | Path] = [jadeflow_binary(), "up"]
            started = time.perf_counter()
            with serving(host.folder, host.port, *line, rest=0) as host:
                return finish(host, started)

    def finish(host: Server, started: float) -> float:
        until(lambda: stored(host) == MESSAGES)
        rate = MESSAGES / (time.perf_counter() - started)
        [row] = command(host, "query", "power", "--agg", "count")["rows"]
        if row["count"] != MESSAGES:
            raise RuntimeError(f"{row} were stored")
        return rate

    def peer() -> float:
        with mosquitto() as broker:
            line = ["mosquitto_sub", "-h", "127.0.0.1", "-p", str(broker.port)]
            line += ["-V", name, "-q", "1", "-t", "tele/+/SENSOR", "-c", "-i", "peer"]
            line += ["-D", "connect", "receive-maximum", "65535"] * (version == "5")
            subprocess.check_call([*line, "-E"])
            if is_backlog:
                publish(broker.port, packets)
            line += ["-C", str(MESSAGES), "-W", "300"]
            started = time.perf_counter()
            with subprocess.Popen(line, stdout=subprocess.DEVNULL) as subscriber:
                if not is_backlog:
                    publish(broker.port, packets)
            if subscriber.returncode != 0:
                raise RuntimeError("mosquitto_sub has failed")
            return MESSAGES / (time.perf_counter() - started)

    return alternate({"ours": ours, "peer": peer})


@contextmanager
def web_server() -> Iterator[Server]:
    port = free_port()
    line: list[str | Path] = [sys.executable, ROOT / "benches/peers/web_server.py"]
    with serving(fresh("web"), port, *line, str(port)) as server:
        yield server


def polled_rate(source: str) -> float:
    """Readings between two commits, which are 10 s apart."""
    with jadeflow(source) as host:
        until(lambda: stored(host) > 0)
        first = stored(host)
        until(lambda: stored(host) > first)
        second, started = stored(host), time.perf_counter()
        time.sleep(9)
        until(lambda: stored(host) > second)
        return (stored(host) - second) / (time.perf_counter() - started)


def feed_rates() -> Iterator[tuple[str, float]]:
    lines = fresh("lines") / "lines"
    count = 10 * MESSAGES
    records = (f'{{"id": {n % METERS}, {payload(n)[1:]}\n' for n in range(count))
    lines.write_text("".join(records))
    script = f"sleep 2; date +%s.%N > {lines}.began; cat {lines}; sleep 60"
    source = f"type = 'command', command = ['sh', '-c', '{script}'], key = 'id', {PICK}"
    with jadeflow(source) as host:
        # The last few wait for the next commit.
        until(lambda: stored(host) > 0.99 * count)
        began = float(Path(f"{lines}.began").read_text())
        yield "command.lines", stored(host) / (time.time() - began)
    source = "type = 'command', command = ['echo', '1'], every = '1ms'"
    yield "command.runs", polled_rate(source)
    with web_server() as web:
        source = f"type = 'http', url = 'http://127.0.0.1:{web.port}', every = '1ms'"
        yield "http.polls", polled_rate(source)
    port, python = free_port(), python_with("pymodbus", "pyserial")
    line: list[str | Path] = [python, ROOT / "tests/modbus_meters.py", "tcp"]
    with serving(fresh("modbus"), port, *line, str(port), "0", "0", "1"):
        source = f"type = 'modbus', address = '127.0.0.1:{port}', every = '1ms'"
        source += ", table = 'holding', register = 0, format = 'u16', unit_id = [1, 2]"
        yield "modbus.requests", polled_rate(source)


def sink_rate(rows: int, sink: str) -> float:
    """The whole of a `jadeflow run` that sends a CSV file to a sink."""
    folder = fresh("sink")
    cells = (f"{START + n // METERS},m{n % METERS},{n % 3000}\n" for n in range(rows))
    (folder / "rows.csv").write_text("ts,meter,watts\n" + "".join(cells))
    (folder / "graph.toml").write_text(
        "sources.rows = { type = 'file', path = 'rows.csv', key = 'meter' }\n"
        f"sinks.out = {{ input = 'rows', {sink} }}\n"
    )
    return rows / cost_of(jadeflow_binary(), "run", folder / "graph.toml").wall


def sink_rates() -> Iterator[tuple[str, float]]:
    with mosquitto() as broker:
        sink = f"type = 'mqtt', broker = '127.0.0.1:{broker.port}'"
        yield "sink.mqtt", sink_rate(MESSAGES, sink + ", topic = 'out/{meter}'")
    with web_server() as web:
        sink = f"type = 'webhook', url = 'http://127.0.0.1:{web.port}'"
        yield "sink.webhook", sink_rate(20_000, sink)
        yield "sink.webhook.batch", sink_rate(10 * MESSAGES, sink + ", batch = 1000")
    for name, database in [("influxdb", influxdb), ("victoria", victoria_metrics)]:
        with database() as server:
            sink = f"type = 'influx', url = 'http://127.0.0.1:{server.port}'"
            sink += ", database = 'town', measurement = 'power'"
            yield f"sink.{name}", sink_rate(5 * MESSAGES, sink)
    yield "sink.store", store_rate()


def store_rate() -> float:
    """A standing graph copies the history of one sensor into another."""
    graph, count = fresh("graph") / "copy.toml", 10 * MESSAGES
    graph.write_text(
        "sources.raw = { type = 'sensor', sensor = 'raw' }\n"
        "sinks.out = { type = 'store', input = 'raw', sensor = 'power' }\n"
    )
    raw = graph.with_name("rows.csv")
    cells = (f"{START + n // METERS},m{n % METERS},{n % 3000}\n" for n in range(count))
    raw.write_text("ts,meter,watts\n" + "".join(cells))
    more = f"sensors.raw.source = {{ type = 'file', path = '{raw}', key = 'meter' }}\n"
    with jadeflow("type = 'graph'", more) as host:
        command(host, "query", "raw", "--agg", "count", "--timeout", "60s")
    with (host.folder / "topology.toml").open("a") as topology:
        topology.write(f"[graphs.copy]\ngraph = '{graph}'\n")
    started = time.perf_counter()
    with serving(host.folder, host.port, jadeflow_binary(), "up", rest=0) as host:
        until(lambda: stored(host) == count)
        return count / (time.perf_counter() - started)
