"""What every benchmark suite needs: builds, peers, and fair timing."""

import os
import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
WORK = ROOT / "target" / "benches"


@dataclass
class Result:
    """One target, measured beside its peer."""

    id: str
    ours: float
    peer: float | None
    peer_name: str | None
    unit: str
    target: str
    met: bool


@dataclass
class Cost:
    """What one run took, in seconds and at its peak of memory, and what it printed."""

    cpu: float
    wall: float
    megabytes: float = 0
    output: bytes = b""


def cost_of(*command: str | Path) -> Cost:
    """Runs a command, and measures its whole process."""
    started = time.perf_counter()
    with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
        output = process.stdout.read() if process.stdout else b""
        _, status, usage = os.wait4(process.pid, 0)
    if status != 0:
        raise RuntimeError(f"{command[0]} failed")
    cpu, wall = usage.ru_utime + usage.ru_stime, time.perf_counter() - started
    return Cost(cpu, wall, usage.ru_maxrss * 1024 / 1e6, output)


def prepare(*command: str | Path) -> None:
    """Runs a set-up command, keeping standard output for results."""
    subprocess.run(command, check=True, cwd=ROOT, stdout=sys.stderr)


def cargo_build(package: str, binary: str) -> Path:
    """Builds a release binary and returns its path."""
    prepare("cargo", "build", "--release", "--package", package, "--bin", binary)
    return ROOT / "target" / "release" / binary


def cargo_build_peer(name: str) -> Path:
    """Builds the crate `peers/NAME`, which is outside the workspace."""
    manifest, target = ROOT / "benches/peers" / name / "Cargo.toml", WORK / name
    places: list[str | Path] = ["--manifest-path", manifest, "--target-dir", target]
    prepare("cargo", "build", "--release", *places)
    return target / "release" / f"{name}-peer"


def conda_install(package: str) -> None:
    """Puts conda-forge's build of `package` first on the path. Needs micromamba."""
    prefix = WORK / package
    if not prefix.exists():
        prepare(
            "micromamba", "create", "-yq", "-p", prefix, "-c", "conda-forge", package
        )
    os.environ["PATH"] = f"{prefix / 'bin'}{os.pathsep}{os.environ['PATH']}"


def python_with(*packages: str) -> Path:
    """Returns a Python, private to the benchmarks, that has `packages`."""
    python = WORK / "venv" / "bin" / "python"
    if not python.exists():
        prepare(sys.executable, "-m", "venv", WORK / "venv")
    prepare(python, "-m", "pip", "install", "--quiet", *packages)
    return python


def alternate(
    contenders: dict[str, Callable[[], float]], runs: int = 3
) -> dict[str, float]:
    """As `alternate_figures`, for contenders that give one figure."""

    def labelled(measure: Callable[[], float]) -> Callable[[], dict[str, float]]:
        return lambda: {"figure": measure()}

    rows = alternate_figures({n: labelled(m) for n, m in contenders.items()}, runs)
    return {name: row["figure"] for name, row in rows.items()}


def alternate_figures(
    contenders: dict[str, Callable[[], dict[str, float]]], runs: int = 3
) -> dict[str, dict[str, float]]:
    """Each contender's medians. They take turns, so that noise falls on all alike."""
    figures: dict[str, list[dict[str, float]]] = {name: [] for name in contenders}
    for _ in range(runs):
        for name, measure in contenders.items():
            figures[name].append(measure())
            shown = (f"{key} {value:.4g}" for key, value in figures[name][-1].items())
            print(f"{name}: {', '.join(shown)}", file=sys.stderr)
    return {
        name: {key: statistics.median(row[key] for row in rows) for key in rows[0]}
        for name, rows in figures.items()
    }
