"""Messages between two processes on loopback, beside Erlang and ractor_cluster."""

import json
import secrets
import shutil
import socket
import subprocess
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from harness import (
    ROOT,
    WORK,
    Result,
    alternate_figures,
    cargo_build,
    cargo_build_peer,
    conda_install,
)

TIME_LIMIT_SECONDS = 300
SCRATCH = WORK / "actors"
CERTIFICATES = SCRATCH / "certs"

# Enough for each run to last about a second or more.
OUR_TELLS = 10_000_000
PEER_TELLS = 1_000_000
CONCURRENT_ASKS = 320_000
SINGLE_ASKS = 10_000
LOADED_ASKS = 1_000

SETTLE_SECONDS = 5
IDLE_SECONDS = 20

Command = list[str | Path]
Figures = dict[str, float]


@dataclass
class Contender:
    """How to start a receiver with so many actors, and a sender to them at an address."""

    receive: Callable[[int], Command]
    send: Callable[[int, str], Command]


def run() -> Iterator[Result]:
    contenders = prepare_contenders()
    yield from tell(contenders)
    encrypted = {name: c for name, c in contenders.items() if "TCP" not in name}
    yield from ask(encrypted)
    yield loaded(encrypted)
    yield from idle(cargo_build("jadeflow-cli", "jadeflow"))


def prepare_contenders() -> dict[str, Contender]:
    ours = cargo_build("jadeflow-messaging-bench", "jadeflow-messaging-bench")
    ractor = cargo_build_peer("ractor")
    # Debian's Erlang is four releases older, and much slower.
    conda_install("erlang")
    shutil.rmtree(SCRATCH, ignore_errors=True)
    subprocess.run([ours, "certs", CERTIFICATES], check=True)
    source = ROOT / "benches/peers/erlang/messaging.erl"
    subprocess.run(["erlc", "-o", SCRATCH, source], check=True)
    return {
        "ours": in_rust([ours]),
        **{f"Erlang {name}": erlang(flags) for name, flags in erlang_setups().items()},
        "ractor, one thread": in_rust([ractor, "1"]),
        "ractor, two threads": in_rust([ractor, "2"]),
    }


def tell(contenders: dict[str, Contender]) -> Iterator[Result]:
    for spread, actors in (("one", 1), ("spread", 1000)):
        figures = race(contenders, actors, f"tell {PEER_TELLS}", f"tell {OUR_TELLS}")
        rates = column(figures, "per_second", 1e-6)
        yield higher(f"actors.tell.{spread}", rates, "", 3, "M messages/s")


def ask(contenders: dict[str, Contender]) -> Iterator[Result]:
    figures = race(contenders, 1, f"ask {CONCURRENT_ASKS} 64")
    rates = column(figures, "per_second", 1e-3)
    yield higher("actors.ask.erlang", rates, "Erlang TLS", 1.25, "k asks/s")
    yield higher("actors.ask.ractor", rates, "ractor", 3, "k asks/s")
    medians = column(race(contenders, 1, f"ask {SINGLE_ASKS} 1"), "p50", 1e6)
    yield lower("actors.ask.one", medians, "Erlang TLS", 1, "us")


def loaded(contenders: dict[str, Contender]) -> Result:
    tails = column(race(contenders, 2, f"loaded {LOADED_ASKS}"), "p99", 1e3)
    return lower("actors.loaded", tails, "Erlang TLS", 10, "ms")


def idle(jadeflow: Path) -> Iterator[Result]:
    """A registered edge host of the real binary, whose one sensor reads once an hour."""
    topology = SCRATCH / "topology.toml"
    topology.write_text(
        f"name = 'idle'\n[hosts.hub]\naddress = '127.0.0.1:{free_port(socket.SOCK_DGRAM)}'\n"
        "[hosts.edge]\n[master]\nhost = 'hub'\n[clusters.town]\nhost = 'hub'\n"
        "[nodes.edge]\nhost = 'edge'\ncluster = 'town'\narea = 'town'\n"
        "[nodes.edge.sensors.power]\nsource = { type = 'simulator', interval = '1h' }\n"
    )
    output_of([jadeflow, "certs", "-t", topology])
    up: Command = [jadeflow, "up", "-t", topology, "--host"]
    with (
        subprocess.Popen([*up, "hub"], cwd=SCRATCH) as hub,
        subprocess.Popen([*up, "edge"], cwd=SCRATCH) as edge,
    ):
        try:
            time.sleep(SETTLE_SECONDS)
            output_of([jadeflow, "query", "power", "-t", topology])
            before = cpu_seconds(edge.pid)
            time.sleep(IDLE_SECONDS)
            percent = 100 * (cpu_seconds(edge.pid) - before) / IDLE_SECONDS
            megabytes = resident_megabytes(edge.pid)
        finally:
            edge.terminate()
            hub.terminate()
    yield Result(
        "actors.idle.memory", megabytes, None, None, "MB", "< 15", megabytes < 15
    )
    yield Result(
        "actors.idle.cpu", percent, None, None, "% of a core", "< 1", percent < 1
    )


def cpu_seconds(pid: int) -> float:
    threads = Path(f"/proc/{pid}/task").glob("*/schedstat")
    return sum(int(thread.read_text().split()[0]) for thread in threads) / 1e9


def resident_megabytes(pid: int) -> float:
    status = Path(f"/proc/{pid}/status").read_text()
    return int(status.split("VmRSS:")[1].split()[0]) * 1024 / 1e6


def higher(name: str, figures: Figures, peers: str, ratio: float, unit: str) -> Result:
    """Ours against the highest figure of the peers whose names start with `peers`."""
    ours, best = figures["ours"], max(named(figures, peers), key=figures.__getitem__)
    met = ours >= ratio * figures[best]
    return Result(name, ours, figures[best], best, unit, f">= {ratio}x", met)


def lower(name: str, figures: Figures, peers: str, ratio: float, unit: str) -> Result:
    ours, best = figures["ours"], min(named(figures, peers), key=figures.__getitem__)
    met = ours * ratio <= figures[best]
    return Result(name, ours, figures[best], best, unit, f">= {ratio}x lower", met)


def named(figures: Figures, prefix: str) -> list[str]:
    return [name for name in figures if name != "ours" and name.startswith(prefix)]


def column(figures: dict[str, Figures], key: str, scale: float) -> Figures:
    return {name: row[key] * scale for name, row in figures.items()}


def race(
    contenders: dict[str, Contender],
    actors: int,
    workload: str,
    our_workload: str | None = None,
) -> dict[str, Figures]:
    workloads = dict.fromkeys(contenders, workload) | {"ours": our_workload or workload}
    return alternate_figures(
        {
            name: partial(measure, contender, actors, workloads[name])
            for name, contender in contenders.items()
        }
    )


def measure(contender: Contender, actors: int, workload: str) -> Figures:
    """What the sender reports. It fails unless every count and echo is right."""
    pipe = subprocess.PIPE
    # Leaving the block closes the receiver's input, which ends it.
    with subprocess.Popen(
        contender.receive(actors), stdin=pipe, stdout=pipe, text=True, cwd=SCRATCH
    ) as receiver:
        assert receiver.stdout is not None
        send = contender.send(actors, receiver.stdout.readline().strip())
        figures: Figures = json.loads(output_of([*send, *workload.split()]))
    return figures


def in_rust(program: Command) -> Contender:
    return Contender(
        lambda actors: [*program, "receive", CERTIFICATES, str(actors)],
        lambda actors, at: [*program, "send", CERTIFICATES, str(actors), at],
    )


def erlang(flags: list[str]) -> Contender:
    # Both nodes are told the port, so no epmd is started.
    erl: Command = [
        *("erl", "-noshell", "-pa", SCRATCH, "-setcookie", secrets.token_hex()),
        *("-start_epmd", "false", "-erl_epmd_port", str(free_port(socket.SOCK_STREAM))),
        *("-kernel", "inet_dist_use_interface", "{127,0,0,1}"),
        *flags,
    ]
    receiver = [*erl, "-name", "receiver@127.0.0.1"]
    sender = [*erl, "-name", "sender@127.0.0.1", "-dist_listen", "false"]
    return Contender(
        lambda actors: [*receiver, "-run", "messaging", "receiver", str(actors)],
        lambda _, node: [*sender, "-run", "messaging", "sender", node],
    )


def erlang_setups() -> dict[str, list[str]]:
    """Flags for each way to run Erlang. Which is fastest depends on the machine."""
    tcp = [
        *("-kernel", "inet_dist_listen_options", "[{delay_send,true}]"),
        *("-kernel", "inet_dist_connect_options", "[{delay_send,true}]"),
    ]
    tls = ["-proto_dist", "inet_tls", "-ssl_dist_optfile", str(write_tls_options())]
    # On two cores, one scheduler doubles the TCP rate, and a small buffer the TLS rate.
    tuning = ["+S", "1", "+zdbbl", "128"]
    return {
        "TCP with delay_send": tcp,
        "TCP with delay_send, tuned": tcp + tuning,
        "TLS": tls,
        "TLS, tuned": tls + tuning,
    }


def write_tls_options() -> Path:
    """Mutual TLS with the certificates that Jadeflow's side uses."""

    def identity(host: str) -> str:
        stem = CERTIFICATES / "hosts" / host
        return (
            f'{{certfile, "{stem}.pem"}}, {{keyfile, "{stem}.key"}}, '
            f'{{cacertfile, "{CERTIFICATES}/ca.pem"}}, {{verify, verify_peer}}'
        )

    server = f"{identity('receiver')}, {{fail_if_no_peer_cert, true}}"
    # Erlang expects the node's address as the name, so only the signature is checked.
    any_name = "{customize_hostname_check, [{match_fun, fun(_, _) -> true end}]}"
    client = f"{identity('sender')}, {any_name}"
    path = SCRATCH / "tls.conf"
    path.write_text(f"[{{server, [{server}]}}, {{client, [{client}]}}].\n")
    return path


def output_of(command: Command) -> str:
    return subprocess.check_output(
        command, text=True, cwd=SCRATCH, timeout=TIME_LIMIT_SECONDS
    )


def free_port(kind: socket.SocketKind) -> int:
    with socket.socket(type=kind) as probe:
        probe.bind(("127.0.0.1", 0))
        return int(probe.getsockname()[1])
