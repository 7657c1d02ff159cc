"""What the benchmarks share: running each side in a process of its own, and printing a table."""

import argparse
import array
import itertools
import json
import math
import os
import random
import statistics
import subprocess
import sys
import tempfile
import time
import wave
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

ROOT = Path(__file__).resolve().parent.parent
BIN = ROOT / "build/release/bin"
PEER = ROOT / "bench/peer"
RECIPES = json.loads((PEER / "workloads/recipes.json").read_text())
# The workloads with a fixed model. The others follow what `tapegrad train` chooses by itself.
BATCH_SIZES = {name: r["batch_size"] for name, r in RECIPES.items() if "default" not in name}
TCMALLOC = "libtcmalloc_minimal.so.4"
TASKS = {
    "UNet2DModel": "image",
    "DiTTransformer2DModel": "image",
    "DiffWave": "vocoder",
    "SpectralVocoder": "vocoder",
    "Codec": "codec",
    "SpectralCodec": "codec",
}

Config = dict[str, Any]
Case = TypeVar("Case")


@dataclass
class Reading:
    seconds: float
    megabytes: float = 0


def arguments(description: str | None, rounds: int) -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("only", nargs="*", help="run only the rows that contain one of these")
    parser.add_argument("--rounds", type=int, default=rounds, help="interleaved runs of each side")
    return parser.parse_args()


def workload(name: str, **changes: Any) -> Config:
    return json.loads((PEER / "workloads" / f"{name}.json").read_text()) | changes


def run(*command: object, preload: str = "", folder: Path | None = None) -> tuple[str, float]:
    """A program's output and its peak memory in MB."""
    # A child inherits its parent's peak, so a small program stands between the two.
    done = subprocess.run(
        ["/usr/bin/time", "--format", "%M", "env", f"LD_PRELOAD={preload}", *map(str, command)],
        check=False,
        capture_output=True,
        text=True,
        cwd=folder,
    )
    if done.returncode != 0:
        sys.exit(f"error: {' '.join(map(str, command))} failed:\n{done.stderr}")
    return done.stdout, int(done.stderr.split()[-1]) / 1024


def run_pytorch(script: Path, *words: object) -> tuple[Any, float]:
    """With tcmalloc, as PyTorch's tuning guide advises."""
    output, megabytes = run(sys.executable, script, *words, preload=TCMALLOC)
    return json.loads(output), megabytes


def write_clip(path: Path, sample_rate: int, samples: int) -> Path:
    values = random.Random(path.name).choices(range(-9999, 9999), k=samples)
    with wave.open(str(path), "wb") as clip:
        clip.setparams((1, 2, sample_rate, 0, "NONE", ""))
        clip.writeframes(array.array("h", values))
    return path


def write_noise(config: Config, folder: Path) -> Path:
    """A data set of random images or clips that the model takes as they are."""
    if "sample_size" in config:
        shape = (1024, config["in_channels"], config["sample_size"], config["sample_size"])
        fields = repr({"descr": "|u1", "fortran_order": False, "shape": shape})
        header = b"\x93NUMPY\1\0\x76\0" + f"{fields:117}\n".encode()
        (folder / "images.npy").write_bytes(header + random.Random(0).randbytes(math.prod(shape)))
        return folder / "images.npy"
    for index in range(128):
        write_clip(folder / f"{index}.wav", config["sample_rate"], config["segment_samples"])
    return folder


def launcher(processes: int) -> list[str]:
    if processes == 1:
        return []
    as_root = ["--allow-run-as-root"] if os.geteuid() == 0 else []
    return ["mpirun", "-n", str(processes), "--bind-to", "none", "--oversubscribe", *as_root]


def train(
    config: Config, folder: Path, *flags: object, processes: int = 1, optimizer: str = "adamw"
) -> float:
    """Runs `tapegrad train` into folder/run, and returns its peak memory."""
    (folder / "model.json").write_text(json.dumps(config))
    return run(
        *launcher(processes),
        *(BIN / "tapegrad", "train", TASKS[config["_class_name"]]),
        *("--data", write_noise(config, folder), "--model", folder / "model.json"),
        *("--out", folder / "run", "--device", "cpu", "--sample-every", 0),
        *("--optimizer", optimizer, *flags),
    )[1]


def tapegrad_step(
    config: Config,
    batch: int,
    threads: int = 0,
    steps: int = 7,
    processes: int = 1,
    optimizer: str = "adamw",
    precision: str = "fp32",
) -> Reading:
    """The median step of `tapegrad train`, after two that warm up."""
    with tempfile.TemporaryDirectory() as name:
        flags = ("--batch-size", batch, "--steps", steps + 2, "--log-every", 1)
        more = ("--threads", threads or len(os.sched_getaffinity(0)), "--precision", precision)
        megabytes = train(
            config, Path(name), *flags, *more, processes=processes, optimizer=optimizer
        )
        lines = (Path(name) / "run/metrics.jsonl").read_text().splitlines()
    ends = [json.loads(line)["seconds"] for line in lines[1 : steps + 2]]
    return Reading(statistics.median(b - a for a, b in itertools.pairwise(ends)), megabytes)


@contextmanager
def pytorch_steps(config: Config, batch: int, *flags: str) -> Iterator[Callable[[], Reading]]:
    """Gives what times PyTorch's step. Its process lives on, so that it compiles only once."""
    with tempfile.NamedTemporaryFile("w", suffix=".json") as file:
        json.dump(config, file)
        file.flush()
        script = [sys.executable, str(PEER / "step_time.py"), file.name, "--serve"]
        with subprocess.Popen(
            [*script, "--batch-size", str(batch), *flags],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
            env=os.environ | {"LD_PRELOAD": TCMALLOC, "PYTHONWARNINGS": "ignore"},
        ) as process:
            yield partial(next_reading, process)


def next_reading(process: subprocess.Popen[str]) -> Reading:
    assert process.stdin and process.stdout
    print(file=process.stdin, flush=True)
    result = json.loads(process.stdout.readline() or sys.exit("error: PyTorch's step failed"))
    time.sleep(0.3)  # Its threads spin for a while.
    return Reading(result["step_ms"] / 1000, result["peak_mb"])


def interleaved(sides: Sequence[Callable[[], Reading]], rounds: int) -> list[Reading]:
    """Each side's median. Taking turns makes a machine's slow spells fall on all sides alike."""
    turns = [[side() for side in sides] for _ in range(rounds)]
    return [
        Reading(
            statistics.median(reading.seconds for reading in readings),
            statistics.median(reading.megabytes for reading in readings),
        )
        for readings in zip(*turns, strict=True)
    ]


def print_row(*cells: str) -> None:
    print("|", " | ".join(cells), "|", flush=True)


def print_header(*cells: str) -> None:
    print_row(*cells)
    print("|---" * len(cells) + "|")


def start_table(header: Sequence[str], rows: dict[str, Case], only: list[str]) -> dict[str, Case]:
    """The rows that `only` chooses. The header is printed unless there are none."""
    chosen = {row: rows[row] for row in rows if not only or any(word in row for word in only)}
    if chosen:
        print_header(*header)
    return chosen
