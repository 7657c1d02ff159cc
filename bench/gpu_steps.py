#!/usr/bin/env python3
"""The time and GPU memory of each workload's bfloat16 training step, beside PyTorch's.

scripts/gpu-check runs this. It fails unless every run finishes, PyTorch's too.
"""

import argparse
import itertools
import json
import os
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor, wait
from functools import partial
from pathlib import Path
from typing import Any

import gpu_workloads
import measure
from measure import PEER, Reading

STEPS = 300


def gpu_megabytes() -> int:
    query = ["nvidia-smi", "--query-gpu=memory.used", "--format=csv,noheader,nounits"]
    return sum(map(int, subprocess.check_output(query).split()))


def with_memory(seconds: Callable[[], float]) -> Reading:
    """With the most that the GPU's memory in use rose meanwhile."""
    idle = peak = gpu_megabytes()
    with ThreadPoolExecutor() as pool:
        result = pool.submit(seconds)
        while not wait([result], timeout=0.2).done:
            peak = max(peak, gpu_megabytes())
    return Reading(result.result(), peak - idle)


def our_seconds(name: str, library_path: str) -> float:
    """The median over the lines of a run's metrics. It includes loading the batches."""
    with tempfile.TemporaryDirectory() as folder:
        command = gpu_workloads.command(name, Path(folder), STEPS)
        environment = os.environ | {"LD_LIBRARY_PATH": library_path}
        done = subprocess.run(command, env=environment, capture_output=True, text=True, check=False)
        if done.returncode != 0 or "warning:" in done.stderr:
            sys.exit(f"error: {name} did not train cleanly:\n{done.stderr}")
        lines = map(json.loads, Path(folder, "run/metrics.jsonl").read_text().splitlines())
    return statistics.median(
        (b["seconds"] - a["seconds"]) / (b["step"] - a["step"])
        for a, b in itertools.pairwise(lines)
    )


class Peer:
    """A process of peer/gpu_step.py."""

    def __init__(self, name: str) -> None:
        self.name = name
        command = [sys.executable, str(PEER / "gpu_step.py"), name]
        self.process = subprocess.Popen(
            command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
        )

    def ask(self, method: str) -> Any:
        assert self.process.stdin and self.process.stdout
        if self.process.poll() is None:
            print(method, file=self.process.stdin, flush=True)
        answer = self.process.stdout.readline()
        if not answer:
            sys.exit(f"error: PyTorch did not run {self.name}; it needs diffusers, and a GPU")
        return json.loads(answer)


def noted(what: str, reading: Reading) -> Reading:
    print(f"{what}: {1e3 * reading.seconds:.3f} ms", file=sys.stderr, flush=True)
    return reading


def cell(reading: Reading, ours: Reading | None = None) -> str:
    ratio = f" ({reading.seconds / ours.seconds:.2f}x)" if ours else ""
    return f"{1e3 * reading.seconds:.2f} ms{ratio}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--library-path", default=os.environ.get("LD_LIBRARY_PATH", ""))
    args = parser.parse_args()

    peers = {name: Peer(name) for name in measure.BATCH_SIZES}
    versions = {peer.ask("ready") for peer in peers.values()}
    eager = {
        name: noted(f"{name}, PyTorch eager", with_memory(partial(peer.ask, "eager")))
        for name, peer in peers.items()
    }
    print("compiling", file=sys.stderr, flush=True)
    with ThreadPoolExecutor(len(peers)) as pool:
        list(pool.map(partial(Peer.ask, method="compile"), peers.values()))

    rows = []
    for name in gpu_workloads.WORKLOADS:
        ours = noted(name, with_memory(partial(our_seconds, name, args.library_path)))
        cells = ["", "", ""]
        if name in peers:
            best = noted(f"{name}, PyTorch compiled", Reading(peers[name].ask("captured")))
            cells = [cell(best, ours), cell(eager[name], ours), f"{eager[name].megabytes:.0f} MB"]
        rows.append([name, cell(ours), *cells[:2], f"{ours.megabytes:.0f} MB", cells[2]])
    print(f"PyTorch {min(versions)}")
    measure.print_header("Workload", "Step", "Compiled", "Eager", "Memory", "Eager's memory")
    for row in rows:
        measure.print_row(*row)


if __name__ == "__main__":
    main()
