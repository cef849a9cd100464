"""Jadeflow, VictoriaMetrics and InfluxDB as servers on loopback that take line protocol."""

import http.client
import json
import shutil
import socket
import statistics
import subprocess
import time
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any
from urllib.parse import urlencode

from harness import WORK, cargo_build

SCRATCH = WORK / "store"
TOKEN = "benchmark"
WRITTEN = "type = 'influx', measurement = 'power', field = 'watts', key = 'meter'"


@dataclass
class Server:
    """A running database, with all of its files in `folder`."""

    pid: int
    port: int
    folder: Path

    def ask(self, path: str, **parameters: object) -> tuple[float, Any]:
        """The median milliseconds until the last byte of the answer, and the answer."""
        times: list[float] = []
        with self.connect() as connection:
            while len(times) < 2 or (len(times) < 15 and sum(times) < 1500):
                started = time.perf_counter()
                answer = send(connection, f"{path}?{urlencode(parameters)}", b"")
                times.append(1000 * (time.perf_counter() - started))
        return statistics.median(times[1:]), json.loads(answer)

    def post(self, path: str, bodies: Iterable[bytes] = (b"",)) -> None:
        with self.connect() as connection:
            for body in bodies:
                send(connection, path, body)

    def connect(self) -> closing[http.client.HTTPConnection]:
        return closing(http.client.HTTPConnection("127.0.0.1", self.port))

    def cpu_seconds(self) -> float:
        clock_of_process = ~self.pid << 3 | 2
        return time.clock_gettime(clock_of_process)

    def figure(self, file: str, name: str) -> int:
        """A line of one of the kernel's files about it."""
        text = Path(f"/proc/{self.pid}/{file}").read_text()
        return int(text.split(f"\n{name}:")[1].split()[0])


def send(connection: http.client.HTTPConnection, path: str, body: bytes) -> bytes:
    connection.request("POST", path, body, {"Authorization": f"Token {TOKEN}"})
    response = connection.getresponse()
    answer = response.read()
    if response.status >= 300:
        raise RuntimeError(f"{path}: {response.status} {answer!r}")
    return answer


@cache
def jadeflow_binary() -> Path:
    return cargo_build("jadeflow-cli", "jadeflow")


def command(server: Server, *arguments: str) -> Any:
    """Runs a `jadeflow` command as a client of the server."""
    line: list[str | Path] = [jadeflow_binary(), *arguments, "--format", "json"]
    return json.loads(subprocess.check_output(line, cwd=server.folder))


@contextmanager
def jadeflow(source: str = WRITTEN, more: str = "") -> Iterator[Server]:
    folder, port = fresh("jadeflow"), free_port()
    (folder / "topology.toml").write_text(
        "master.host = 'edge'\nclusters.town.host = 'edge'\n"
        f"[hosts.edge]\naddress = '127.0.0.1:{port}'\nhttp = '127.0.0.1:{port}'\n"
        f"token = '{TOKEN}'\n[nodes.site]\nhost = 'edge'\ncluster = 'town'\n"
        "area = 'town'\nsensors.power.share_keys = true\n"
        f"sensors.power.source = {{ {source} }}\n{more}"
    )
    with serving(folder, port, jadeflow_binary(), "up") as server:
        yield server


@contextmanager
def victoria_metrics() -> Iterator[Server]:
    port, binary = free_port(), debian("victoria-metrics", "victoria-metrics")
    options = [f"-httpListenAddr=127.0.0.1:{port}", "-retentionPeriod=100y"]
    options += ["-storageDataPath=."]
    with serving(fresh("victoria-metrics"), port, binary, *options) as server:
        yield server


@contextmanager
def influxdb() -> Iterator[Server]:
    folder, port = fresh("influxdb"), free_port()
    (folder / "config").write_text(
        f"reporting-enabled = false\nbind-address = '127.0.0.1:{free_port()}'\n"
        "[meta]\ndir = 'meta'\n[data]\ndir = 'data'\nwal-dir = 'wal'\n"
        "[monitor]\nstore-enabled = false\n"
        f"[http]\nbind-address = '127.0.0.1:{port}'\nlog-enabled = false\n"
    )
    binary = debian("influxdb", "influxd")
    with serving(folder, port, binary, "-config", "config") as server:
        server.post("/query?q=CREATE+DATABASE+town")
        yield server


@contextmanager
def serving(
    folder: Path, port: int, *line: str | Path, rest: float = 1
) -> Iterator[Server]:
    with (
        (folder / "log").open("w") as log,
        subprocess.Popen(line, cwd=folder, stdout=log, stderr=log) as process,
    ):
        try:
            while not is_listening(port):
                if process.poll() is not None:
                    raise RuntimeError(f"{line[0]} failed; see {log.name}")
                time.sleep(0.02)
            time.sleep(rest)
            yield Server(process.pid, port, folder)
        finally:
            process.terminate()


def debian(package: str, program: str) -> Path:
    """Unpacks a package without installing it, so that no service starts."""
    folder = WORK / package
    if not (folder / "usr").exists():
        folder.mkdir(exist_ok=True)
        subprocess.check_output(["apt-get", "download", package], cwd=folder)
        subprocess.check_output(["dpkg", "-x", next(folder.glob("*.deb")), folder])
    return folder / "usr/bin" / program


def fresh(name: str) -> Path:
    shutil.rmtree(SCRATCH / name, ignore_errors=True)
    (SCRATCH / name).mkdir(parents=True)
    return SCRATCH / name


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return int(listener.getsockname()[1])


def is_listening(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0
