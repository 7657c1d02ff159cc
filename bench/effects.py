#!/usr/bin/env python3
"""Capture a device with the defaults, beside Neural Amp Modeler's code in the same time.

It needs what peer/amp.py does. Unknown options go to `tapegrad train`.
"""

import argparse
import json
import statistics
import sys
import time
from pathlib import Path

import measure
from measure import BIN, PEER, run
from pictures import unit_minutes

PROGRAM = BIN / "tapegrad"


def peer(*arguments: object) -> dict[str, float]:
    return measure.run_pytorch(PEER / "amp.py", *arguments)[0]


def train(data: Path, model: Path, *flags: object) -> None:
    files = ["--input", data / "train/dry.wav", "--data", data / "train/wet.wav"]
    run(PROGRAM, "train", "effect", *files, "--out", model, "--overwrite", *flags)


def capture(out: Path, minutes: float, flags: list[str]) -> dict[str, float]:
    data, model, played = out / "data", out / "model.nam", out / "played.wav"
    start = time.perf_counter()
    train(data, out / "run", "--minutes", minutes, *flags)
    took = (time.perf_counter() - start) / 60
    run(PROGRAM, "export", out / "run", "--out", model)
    run(PROGRAM, "apply", out / "run", "--in", data / "test/dry.wav", "--out", played)
    between = peer("score", data, model, "--wet", played)["esr"]
    speeds = json.loads(run(BIN / "stream_time", model, 64)[0])
    return {"minutes": took, **peer("score", data, model), "between_players": between, **speeds}


def compare_steps(out: Path) -> dict[str, float]:
    """With the peer's batch and a like optimiser, in turns."""
    ours, theirs = [], []
    for _ in range(3):
        batch = ["--batch-size", 16, "--seconds", 8192 / 48000, "--optimizer", "adamw"]
        train(out / "data", out / "steps", *batch, "--steps", 50, "--sample-every", 0)
        lines = (out / "steps/metrics.jsonl").read_text().splitlines()
        ours.append((json.loads(lines[3])["seconds"] - json.loads(lines[0])["seconds"]) / 30)
        theirs.append(peer("train", out / "data", "--seconds", 15)["step_seconds"])
    own, other = statistics.median(ours), statistics.median(theirs)
    return {"tapegrad, ms": 1e3 * own, "PyTorch, ms": 1e3 * other, "ratio": other / own}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("row", choices=["pedal", "amplifier", "step"])
    parser.add_argument("out", type=Path, help="a new folder for the data, the run and its results")
    parser.add_argument("--minutes", type=float, help="default: 0.75 units, by timing PyTorch")
    parser.add_argument("--alone", action="store_true", help="do not train the peer")
    args, flags = parser.parse_known_args()

    args.out.mkdir(parents=True)
    device = "pedal" if args.row == "step" else args.row
    run(sys.executable, PEER / "data_sets.py", device, args.out / "data")
    if args.row == "step":
        scores = compare_steps(args.out)
    else:
        minutes = args.minutes or 0.75 * unit_minutes()
        scores = {"budget": minutes} | capture(args.out, minutes, flags)
        if not args.alone:
            theirs = peer("train", args.out / "data", "--seconds", 60 * minutes)
            scores |= {f"peer_{name}": theirs[name] for name in ("esr", "settled_esr")}
    measure.print_header(*scores)
    measure.print_row(*(f"{value:.3g}" for value in scores.values()))


if __name__ == "__main__":
    main()
