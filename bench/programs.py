#!/usr/bin/env python3
"""Time a sampling step beside diffusers', and a step of two examples beside the same in PyTorch."""

import shutil
import tempfile
import time
from functools import partial
from pathlib import Path

import measure
from measure import BATCH_SIZES, BIN, Reading, run, workload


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


def sampling(name: str, folder: Path) -> list[partial[Reading]]:
    measure.train(workload(name), folder, "--steps", 1, "--batch-size", 1)
    run(
        BIN / "tapegrad", "export", "run", "--format", "diffusers", "--out", "export", folder=folder
    )
    command = (BIN / "tapegrad", "sample", "export", "--out", "x.npy", "--device", "cpu")
    return [
        partial(our_step, folder, 20, *command, "--count", BATCH_SIZES[name]),
        partial(their_step, "sample", folder / "export", BATCH_SIZES[name]),
    ]


def example(name: str, folder: Path) -> list[partial[Reading]]:
    return [partial(our_step, folder, 150, BIN / name), partial(their_step, name)]


def main() -> None:
    args = measure.arguments(__doc__, rounds=3)
    rows = {
        "sampling unet-small": partial(sampling, "unet-small"),
        "sampling unet-medium": partial(sampling, "unet-medium"),
        "dcgan": partial(example, "dcgan"),
        "audio_denoiser": partial(example, "audio_denoiser"),
    }
    header = ("Program", "Step", "PyTorch", "Speed")
    for row, sides in measure.start_table(header, rows, args.only).items():
        with tempfile.TemporaryDirectory() as folder:
            ours, theirs = measure.interleaved(sides(Path(folder)), args.rounds)
        times = (f"{reading.seconds * 1e3:.1f} ms" for reading in (ours, theirs))
        measure.print_row(row, *times, f"{theirs.seconds / ours.seconds:.2f}x")


if __name__ == "__main__":
    main()
