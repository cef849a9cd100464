"""actors.tell: one-way 64-byte messages between two processes on loopback."""

import secrets
import shutil
import socket
import subprocess
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

from harness import ROOT, WORK, Result, alternate, cargo_build, conda_install

TARGET_RATIO = 3
TIME_LIMIT_SECONDS = 300
SCRATCH = WORK / "actors"
CERTIFICATES = SCRATCH / "certs"

# Enough for each run to last a second or more.
OUR_MESSAGES = 20_000_000
ERLANG_MESSAGES = 3_000_000

Command = list[str | Path]


def run() -> Iterator[Result]:
    binary = cargo_build("jadeflow-benches", "actors")
    # Debian's Erlang is four releases older, and much slower.
    conda_install("erlang")
    shutil.rmtree(SCRATCH, ignore_errors=True)
    subprocess.run([binary, "certs", CERTIFICATES], check=True)
    source = ROOT / "benches/peers/erlang/tell.erl"
    subprocess.run(["erlc", "-o", SCRATCH, source], check=True)
    erlang, setups = f"Erlang {erlang_release()}", erlang_setups()

    for spread, actors in (("one", 1), ("spread", 1000)):
        contenders: dict[str, Callable[[], float]] = {
            name: partial(erlang_rate, flags, actors) for name, flags in setups.items()
        }
        rates = alternate({"ours": partial(our_rate, binary, actors), **contenders})
        ours = rates.pop("ours")
        best = max(rates, key=rates.__getitem__)
        yield Result(
            id=f"actors.tell.{spread}",
            ours=ours,
            peer=rates[best],
            peer_name=f"{erlang} {best} (best of TCP and TLS; ractor not run)",
            unit="M messages/s",
            target=f">= {TARGET_RATIO}x",
            met=ours >= TARGET_RATIO * rates[best],
        )


def our_rate(binary: Path, actors: int) -> float:
    common: Command = [CERTIFICATES, str(actors)]
    return measure(
        [binary, "receive", *common],
        lambda address: [binary, "send", *common, address],
        OUR_MESSAGES,
    )


def erlang_rate(flags: list[str], actors: int) -> float:
    # Both nodes are told the port, so no epmd is started.
    erl: Command = [
        *("erl", "-noshell", "-pa", SCRATCH, "-setcookie", secrets.token_hex()),
        *("-start_epmd", "false", "-erl_epmd_port", str(free_tcp_port())),
        *("-kernel", "inet_dist_use_interface", "{127,0,0,1}"),
        *flags,
    ]
    receiver = [*erl, "-name", "receiver@127.0.0.1"]
    sender = [*erl, "-name", "sender@127.0.0.1", "-dist_listen", "false"]
    return measure(
        [*receiver, "-run", "tell", "receiver", str(actors)],
        lambda node: [*sender, "-run", "tell", "sender", node],
        ERLANG_MESSAGES,
    )


def measure(
    receive: Command, send_to: Callable[[str], Command], messages: int
) -> float:
    """Millions of messages a second, up to the receiver's confirmation of them all."""
    pipe = subprocess.PIPE
    # Leaving the block closes the receiver's input, which ends it.
    with subprocess.Popen(
        receive, stdin=pipe, stdout=pipe, text=True, cwd=SCRATCH
    ) as receiver:
        assert receiver.stdout is not None
        send = [*send_to(receiver.stdout.readline().strip()), str(messages)]
        counted, seconds = output_of(send).split()
    if int(counted) != messages:
        raise RuntimeError(f"{receive[0]} counted {counted} of {messages} messages")
    return messages / float(seconds) / 1e6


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


def erlang_release() -> str:
    show = "io:put_chars(erlang:system_info(otp_release)), halt()."
    return output_of(["erl", "-noshell", "-eval", show])


def output_of(command: Command) -> str:
    return subprocess.check_output(
        command, text=True, cwd=SCRATCH, timeout=TIME_LIMIT_SECONDS
    )


def free_tcp_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return int(probe.getsockname()[1])
