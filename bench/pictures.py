#!/usr/bin/env python3
"""Train with the defaults on real pictures, judge the samples, and draw a grid of the first ones.

It needs PyTorch, Pillow and transformers. Unknown options go to `tapegrad train`.
"""

import argparse
import json
import shutil
import sys
from pathlib import Path

import measure
from measure import BIN, PEER, run

# Each row's data set, how many of its pictures are taken, and its time in units.
ROWS = {"units": ("units", None, 2.5), "emoji": ("emoji", None, 2.0), "few": ("emoji", 60, 0.5)}


def unit_minutes() -> float:
    """What PyTorch takes for 1,000 steps of unet-small."""
    with measure.pytorch_steps(measure.workload("unet-small"), 64) as step:
        return step().seconds * 1000 / 60


def make_data(name: str, count: int | None, salt: str, folder: Path) -> None:
    run(sys.executable, PEER / "data_sets.py", name, folder, "--salt", salt)
    files = sorted((folder / "train").rglob("*.png"))
    if count:
        for file in set(files) - {files[i * len(files) // count] for i in range(count)}:
            file.unlink()


def train_and_judge(data: Path, out: Path, minutes: float, flags: list[str]) -> dict[str, float]:
    program, model = BIN / "tapegrad", out / "run"
    run(program, "train", "image", "--data", data, "--out", model, "--minutes", minutes, *flags)
    run(program, "sample", model, "--out", out / "samples", "--count", 300)
    run(program, "sample", model, "--out", out / "grid.png", "--count", 64, "--zoom", 2)
    scores = json.loads(run(sys.executable, PEER / "judge_pictures.py", data, out / "samples")[0])
    return scores | {"reported": json.loads((model / "copies.json").read_text())["share"]}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("row", choices=ROWS)
    parser.add_argument("out", type=Path, help="a new folder for the run, samples and grid.png")
    parser.add_argument("--minutes", type=float, help="default: the row's, by timing PyTorch")
    parser.add_argument("--salt", default="", help="gives another split")
    args, flags = parser.parse_known_args()

    name, count, units = ROWS[args.row]
    minutes = args.minutes or units * unit_minutes()
    args.out.mkdir(parents=True)
    make_data(name, count, args.salt, args.out / "data")
    scores = train_and_judge(args.out / "data", args.out, minutes, flags)
    shutil.rmtree(args.out / "data")
    columns = ("distance", "haze", "real_haze", "copies", "reported")
    measure.print_header("set", "minutes", *columns)
    measure.print_row(args.row, f"{minutes:.1f}", *(f"{scores[key]:.3g}" for key in columns))


if __name__ == "__main__":
    main()
