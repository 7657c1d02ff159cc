#!/usr/bin/env python3
"""Time sampling beside diffusers, and a step of two examples beside the same in PyTorch."""

import shutil
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import measure
from measure import BIN, Reading, run, workload

SAMPLER_STEPS = 20


def our_step(folder: Path, steps: int, *command: object) -> Reading:
    """The difference between a long and a short run, which leaves starting and ending out."""

    def seconds(count: int) -> float:
        # An example that finds its run goes on from there.
        shutil.rmtree(folder / "runs", ignore_errors=True)
        start = time.perf_counter()
        run(*command, "--steps", count, folder=folder)
        return time.perf_counter() - start

    return Reading((seconds(steps + 2) - seconds(2)) / steps)


def their_step(*words: object) -> Reading:
    return Reading(measure.run_pytorch(Path(__file__).with_name("pytorch_programs.py"), *words)[0])


def sampling(name: str, batch: int, folder: Path) -> list[partial[Reading]]:
    measure.train(workload(name), folder, "--steps", 1, "--batch-size", 1)
    run(
        BIN / "tapegrad", "export", "run", "--format", "diffusers", "--out", "export", folder=folder
    )
    command = (BIN / "tapegrad", "sample", "export", "--out", "x.npy", "--device", "cpu")
    sizes = ("--count", batch, "--batch-size", batch, "--overwrite")
    return [
        partial(our_step, folder, 200 if batch == 1 else 8, *command, *sizes),
        partial(their_step, "sample", folder / "export", batch),
    ]


def example(name: str, folder: Path) -> list[partial[Reading]]:
    return [partial(our_step, folder, 150, BIN / name), partial(their_step, name)]


def compare(sides: Callable[[Path], list[partial[Reading]]], rounds: int) -> tuple[float, float]:
    with tempfile.TemporaryDirectory() as folder:
        ours, theirs = measure.interleaved(sides(Path(folder)), rounds)
    return ours.seconds, theirs.seconds


def main() -> None:
    args = measure.arguments(__doc__, rounds=3)
    models = {f"{n}, batch {b}": (n, b) for n in ("default-image", "unet-medium") for b in (1, 64)}
    header = ("Sampling", "Pictures a second", "diffusers", "Speed")
    for row, (name, batch) in measure.start_table(header, models, args.only).items():
        ours, theirs = compare(partial(sampling, name, batch), args.rounds)
        rates = (f"{batch / SAMPLER_STEPS / seconds:.1f}" for seconds in (ours, theirs))
        measure.print_row(row, *rates, f"{theirs / ours:.2f}x")
    print()
    examples = {name: partial(example, name) for name in ("dcgan", "audio_denoiser")}
    header = ("Example", "Step", "PyTorch", "Speed")
    for row, sides in measure.start_table(header, examples, args.only).items():
        ours, theirs = compare(sides, args.rounds)
        times = (f"{seconds * 1e3:.1f} ms" for seconds in (ours, theirs))
        measure.print_row(row, *times, f"{theirs / ours:.2f}x")


if __name__ == "__main__":
    main()
