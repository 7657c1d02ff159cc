#!/usr/bin/env python3
"""Show how a training step grows with threads, processes, the batch and the length of a clip."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import measure
from measure import BATCH_SIZES, Reading, tapegrad_step, workload


def two_at_once(step: Callable[[], Reading]) -> Reading:
    """The time for each step of two runs that share nothing, which is the most two cores give."""
    with ThreadPoolExecutor(2) as pool:
        runs = [pool.submit(step) for _ in range(2)]
    return Reading(1 / sum(1 / run.result().seconds for run in runs))


def show_cores(only: list[str], rounds: int) -> None:
    header = ("Against one core", "Two threads", "Two processes", "Two separate runs")
    rows = {f"cores: {name}": name for name in BATCH_SIZES}
    for name in measure.start_table(header, rows, only).values():
        step = partial(tapegrad_step, workload(name), BATCH_SIZES[name], threads=1, steps=5)
        sides = [
            step,
            partial(step, threads=2),
            partial(step, processes=2),
            partial(two_at_once, step),
        ]
        one, *others = measure.interleaved(sides, rounds)
        measure.print_row(name, *(f"{one.seconds / other.seconds:.2f}x" for other in others))


def show_work(only: list[str], rounds: int) -> None:
    rows = {}
    step = partial(tapegrad_step, steps=5)
    for name, batch in BATCH_SIZES.items():
        few = max(batch // 4, 1)
        small = partial(step, workload(name), few)
        rows[f"{name}: batch {10 * few} against {few}"] = (
            small,
            partial(step, workload(name), 10 * few),
        )
        if length := workload(name).get("segment_samples"):
            rows[f"{name}: {10 * length} samples against {length}"] = (
                small,
                partial(step, workload(name, segment_samples=10 * length), few),
            )
    header = ("Ten times the work", "Time", "Memory")
    for row, sides in measure.start_table(header, rows, only).items():
        a, b = measure.interleaved(sides, rounds)
        measure.print_row(row, f"{b.seconds / a.seconds:.1f}x", f"{b.megabytes / a.megabytes:.1f}x")


def main() -> None:
    args = measure.arguments(__doc__, rounds=3)
    show_cores(args.only, args.rounds)
    print()
    show_work(args.only, args.rounds)


if __name__ == "__main__":
    main()
