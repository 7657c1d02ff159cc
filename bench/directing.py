#!/usr/bin/env python3
"""Train on made-up shapes and textures, and measure how well prompts, pairs and tiles are followed.

It needs Pillow, and PyTorch unless --minutes is given. Unknown options go to `tapegrad train`.
"""

import argparse
import itertools
from pathlib import Path
from typing import TypeAlias

import measure
import numpy as np
from measure import BIN, run
from numpy.typing import NDArray
from pictures import unit_minutes
from PIL import Image

Pixels: TypeAlias = NDArray[np.float64]

COLOURS = {"red": (220, 40, 40), "green": (40, 190, 60), "blue": (50, 80, 230)}
SHAPES = ("disc", "box")
SIDE = 24
PROGRAM = BIN / "tapegrad"


def save(pixels: Pixels, path: Path) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(pixels.clip(0, 255).round().astype(np.uint8)).save(path)


def load(folder: Path) -> Pixels:
    files = sorted(folder.glob("*.png"))
    return np.stack([np.asarray(Image.open(file).convert("RGB"), dtype=float) for file in files])


def make_shapes(folder: Path, count: int, seed: int) -> None:
    random = np.random.default_rng(seed)
    y, x = np.mgrid[:SIDE, :SIDE]
    for i in range(count):
        colour, shape = random.choice(list(COLOURS)), random.choice(SHAPES)
        radius = random.uniform(4.5, 8)
        row, column = random.uniform(radius, SIDE - 1 - radius, 2)
        dy, dx = abs(y - row), abs(x - column)
        distance = (np.hypot(dy, dx) if shape == "disc" else np.maximum(dy, dx))[..., None]
        filled = np.where(distance <= radius, COLOURS[colour], 0)
        save(filled, folder / "filled" / f"{i:03}.png")
        save(np.where(distance > radius - 1, filled, 0), folder / "outlines" / f"{i:03}.png")
        (folder / "filled" / f"{i:03}.txt").write_text(f"{colour}, {shape}\n")


def shows(picture: Pixels, colour: str, shape: str) -> bool:
    """A box fills the rectangle around it, and a disc about four fifths of that."""
    drawn = picture.max(axis=2) > 100
    if drawn.sum() < 40:
        return False
    fill = drawn.sum() / (np.ptp(drawn.nonzero(), axis=1) + 1).prod()
    nearest = min(COLOURS, key=lambda name: np.abs(picture[drawn] - COLOURS[name]).mean())
    return bool(nearest == colour and (fill > 0.93 if shape == "box" else 0.68 < fill < 0.9))


def tags(out: Path, train: list[str]) -> float:
    """The share of samples that follow a prompt of two tags."""
    make_shapes(out, 600, seed=0)
    run(PROGRAM, *train, "--data", out / "filled", "--captions")
    hits = []
    for seed, (colour, shape) in enumerate(itertools.product(COLOURS, SHAPES)):
        made = out / f"{colour}-{shape}"
        flags = ["--prompt", f"{colour}, {shape}", "--count", 32, "--seed", seed]
        run(PROGRAM, "sample", out / "run", "--out", made, *flags)
        hits += [shows(picture, colour, shape) for picture in load(made)]
    return float(np.mean(hits))


def pairs(out: Path, train: list[str]) -> float:
    """The squared error of filled outlines that were not trained on, over that of the outlines."""
    make_shapes(out, 600, seed=0)
    make_shapes(out / "test", 100, seed=1)
    run(PROGRAM, *train, "--data", out / "filled", "--input", out / "outlines")
    run(PROGRAM, "apply", out / "run", "--in", out / "test/outlines", "--out", out / "made")
    wanted = load(out / "test/filled")
    errors = [np.square(load(out / name) - wanted).mean() for name in ("made", "test/outlines")]
    return float(errors[0] / errors[1])


def tiles(out: Path, train: list[str]) -> float:
    """The mean step across the seams of tiles, over that between neighbours."""
    random = np.random.default_rng(0)
    for i in range(200):
        coarse = Image.fromarray(random.integers(0, 256, (8, 8, 3), dtype=np.uint8))
        smooth = np.asarray(coarse.resize((64, 64), Image.Resampling.BICUBIC), dtype=float)
        top, left = random.integers(0, 32, 2)
        save(smooth[top : top + 32, left : left + 32], out / "textures" / f"{i:03}.png")
    run(PROGRAM, *train, "--data", out / "textures")
    run(PROGRAM, "sample", out / "run", "--out", out / "made", "--tile", "--count", 32)
    made = load(out / "made")
    seams = [np.abs(made.take(0, axis) - made.take(-1, axis)).mean() for axis in (1, 2)]
    return float(np.mean(seams) / np.mean([np.abs(np.diff(made, axis=a)).mean() for a in (1, 2)]))


def main() -> None:
    rows = {row.__name__: row for row in (tags, pairs, tiles)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("out", type=Path, help="a new folder for the data, runs and samples")
    parser.add_argument("--rows", nargs="+", choices=rows, default=list(rows))
    parser.add_argument("--minutes", type=float, help="default: PyTorch's time for 200 steps")
    args, flags = parser.parse_known_args()

    minutes = args.minutes or unit_minutes() / 5
    measure.print_header("row", "minutes", "figure")
    for name in args.rows:
        out = args.out / name
        train = ["train", "image", "--out", str(out / "run"), "--minutes", str(minutes), *flags]
        measure.print_row(name, f"{minutes:.1f}", f"{rows[name](out, train):.3g}")


if __name__ == "__main__":
    main()
