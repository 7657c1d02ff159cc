#!/usr/bin/env python3
"""Time a whole training step of each workload beside PyTorch's, with each one's peak memory.

Each side's fastest form counts. PyTorch runs compiled or not, for images also channels-last, and
both run in bfloat16 too where the processor has it. Among the words, `eager` leaves compiling out,
and `other` runs shapes that the kernels were not tuned on.
"""

import itertools
import json
import re
import tempfile
from contextlib import ExitStack
from functools import partial
from pathlib import Path

import measure
from measure import BATCH_SIZES, BIN, RECIPES, TASKS, Config, workload

WORKLOADS = {name: (workload(name), *recipe.values()) for name, recipe in RECIPES.items()}
OTHER_SHAPES = {
    "64x64 images": (workload("unet-small", sample_size=64), 8, "adamw"),
    "48 and 96 channels": (workload("unet-small", block_out_channels=[48, 96, 96]), 16, "adamw"),
    **{f"{name}, batch 1": (workload(name), 1, "adamw") for name in BATCH_SIZES},
}
HAS_BF16 = re.search(r"\bavx512_bf16\b", Path("/proc/cpuinfo").read_text()) is not None


def check_is_default(config: Config, batch: int, optimizer: str) -> None:
    """Fails unless `tapegrad train` chooses all this by itself."""
    with tempfile.TemporaryDirectory() as name:
        data, run = measure.write_noise(config, Path(name)), Path(name, "run")
        task = TASKS[config["_class_name"]]
        flags = ("--data", data, "--out", run, "--steps", 1, "--sample-every", 0, "--device", "cpu")
        measure.run(BIN / "tapegrad", "train", task, *flags)
        report = measure.run(BIN / "tapegrad", "inspect", run)[0]
    chosen = json.loads(re.findall(r"^model: (.*)", report, re.MULTILINE)[0])
    if chosen | config != chosen or not re.search(
        f"size {batch},.*\noptimizer: {optimizer}", report
    ):
        raise SystemExit(
            f"error: the workload is no longer the default of `train {task}`:\n{report}"
        )


def compare(row: str, config: Config, batch: int, optimizer: str, rounds: int, eager: bool) -> None:
    choices = {
        "--bf16": HAS_BF16,
        "--channels-last": config["_class_name"] == "UNet2DModel",
        "--compile": not eager,
    }
    options = [[(), (flag,)] for flag, is_possible in choices.items() if is_possible]
    forms = [sum(form, ()) for form in itertools.product(*options)]
    precisions = ["fp32", "bf16"] if HAS_BF16 else ["fp32"]
    step = partial(measure.tapegrad_step, config, batch, optimizer=optimizer)
    with ExitStack() as stack:
        sides = [partial(step, precision=precision) for precision in precisions]
        for form in forms:
            peer = measure.pytorch_steps(config, batch, "--optimizer", optimizer, *form)
            sides.append(partial(stack.enter_context(peer)))
            sides[-1]()
        readings = measure.interleaved(sides, rounds)
    named = list(zip(readings, [*precisions, *map(" ".join, forms)], strict=True))
    ours, precision = min(named[: len(precisions)], key=lambda each: each[0].seconds)
    theirs, fastest = min(named[len(precisions) :], key=lambda each: each[0].seconds)
    megabytes = min(reading.megabytes for reading in readings[len(precisions) :])
    measure.print_row(
        *(row, f"{ours.seconds * 1e3:.0f} ms" + f", {precision}" * HAS_BF16),
        *(f"{theirs.seconds * 1e3:.0f} ms", fastest.replace("--", "") or "plain"),
        f"{theirs.seconds / ours.seconds:.2f}x",
        *(f"{ours.megabytes:.0f} MB", f"{megabytes:.0f} MB", f"{ours.megabytes / megabytes:.2f}"),
    )


def main() -> None:
    args = measure.arguments(__doc__, rounds=3)
    only = [word for word in args.only if word not in ("eager", "other")]
    rows = OTHER_SHAPES if "other" in args.only else WORKLOADS
    header = ("Workload", "Step", "PyTorch", "Its form", "Speed", "Memory", "PyTorch", "Share")
    for row, (config, batch, optimizer) in measure.start_table(header, rows, only).items():
        if row.startswith("default"):
            check_is_default(config, batch, optimizer)
        compare(row, config, batch, optimizer, args.rounds, "eager" in args.only)


if __name__ == "__main__":
    main()
