#!/usr/bin/env python3
"""Time a whole training step of each workload beside PyTorch's, with each one's peak memory.

PyTorch runs as it is and, for images, channels-last; the faster counts. `compile` among the words
adds torch.compile, and `other` runs shapes that the kernels were not tuned on.
"""

from functools import partial

import measure
from measure import BATCH_SIZES, Config, workload

WORKLOADS = {name: (workload(name), batch) for name, batch in BATCH_SIZES.items()}
OTHER_SHAPES = {
    "other: 64x64 images": (workload("unet-small", sample_size=64), 8),
    "other: 48 and 96 channels": (workload("unet-small", block_out_channels=[48, 96, 96]), 16),
    "other: unet-small, batch 1": (workload("unet-small"), 1),
    "other: unet-medium, batch 1": (workload("unet-medium"), 1),
    "other: diffwave, batch 1": (workload("diffwave"), 1),
    "other: codec, batch 1": (workload("codec"), 1),
}


def compare(row: str, config: Config, batch: int, rounds: int, compiled: bool) -> None:
    forms: list[tuple[str, ...]] = [()]
    if config["_class_name"] == "UNet2DModel":
        forms.append(("--channels-last",))
    if compiled:
        forms.append((*forms[-1], "--compile"))
    sides = [partial(measure.pytorch_step, config, batch, *form) for form in forms]
    ours, *theirs = measure.interleaved(
        [partial(measure.tapegrad_step, config, batch), *sides], rounds
    )
    seconds = min(reading.seconds for reading in theirs)
    megabytes = min(reading.megabytes for reading in theirs)
    measure.print_row(
        *(row, f"{ours.seconds * 1e3:.0f} ms", f"{seconds * 1e3:.0f} ms"),
        f"{seconds / ours.seconds:.2f}x",
        *(f"{ours.megabytes:.0f} MB", f"{megabytes:.0f} MB", f"{ours.megabytes / megabytes:.2f}"),
    )


def main() -> None:
    args = measure.arguments(__doc__, rounds=3)
    only = [word for word in args.only if word != "compile"]
    rows = OTHER_SHAPES if "other" in only else WORKLOADS
    header = ("Workload", "Step", "PyTorch", "Speed", "Memory", "PyTorch", "Share")
    for row, (config, batch) in measure.start_table(header, rows, only).items():
        compare(row.removeprefix("other: "), config, batch, args.rounds, "compile" in args.only)


if __name__ == "__main__":
    main()
