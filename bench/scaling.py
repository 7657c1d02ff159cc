#!/usr/bin/env python3
"""Show how a training step changes with threads, processes, other programs and its size."""

import os
import subprocess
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


def beside_busy_programs(step: Callable[[], Reading]) -> Reading:
    """The step while each core also runs a program that never rests."""
    busy = ["sh", "-c", "while :; do :; done"]
    rivals = [subprocess.Popen(busy) for _ in os.sched_getaffinity(0)]
    try:
        return step()
    finally:
        for rival in rivals:
            rival.kill()
            rival.wait()


def show_sharing(only: list[str], rounds: int) -> None:
    header = ("Workload", "Alone", "Beside a busy program on each core", "Slower by")
    rows = {f"sharing: {name}": name for name in BATCH_SIZES}
    for name in measure.start_table(header, rows, only).values():
        step = partial(tapegrad_step, workload(name), BATCH_SIZES[name])
        alone, shared = measure.interleaved([step, partial(beside_busy_programs, step)], rounds)
        times = (f"{1000 * side.seconds:.0f} ms" for side in (alone, shared))
        measure.print_row(name, *times, f"{shared.seconds / alone.seconds:.1f}x")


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
    show_sharing(args.only, args.rounds)
    print()
    show_work(args.only, args.rounds)


if __name__ == "__main__":
    main()
