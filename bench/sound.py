#!/usr/bin/env python3
"""Train with the defaults on real sound, and judge what the model makes of files it has not heard.

It needs soundfile, pesq and pystoi, and PyTorch unless --minutes is given. Unknown options go to
`tapegrad train`.
"""

import argparse
import json
import sys
import time
from pathlib import Path

import measure
import soundfile
from measure import BIN, PEER, run
from pictures import unit_minutes

PROGRAM = BIN / "tapegrad"
# Each row's task, its data set, and its time in units.
ROWS = {
    "vocoder": ("vocoder", "speech", 0.75),
    "codec": ("codec", "speech", 0.75),
    "music-vocoder": ("vocoder", "music", 0.5),
    "music-codec": ("codec", "music", 0.5),
    "drums": ("audio", "drums", 1.5),
}


def judge(name: str, *folders: Path) -> dict:
    return json.loads(run(sys.executable, PEER / f"judge_{name}.py", *folders)[0])


def pass_through(task: str, name: str, out: Path) -> None:
    model, test = out / "run", out / "data/test"
    files = sorted(test.iterdir())
    seconds = sum(soundfile.info(file).duration for file in files)
    start = time.perf_counter()
    run(PROGRAM, "reconstruct", model, "--in", test, "--out", out / "results", "--threads", 1)
    scores = {"times_real_time": seconds / (time.perf_counter() - start)}
    figures = json.loads(run(PROGRAM, "evaluate", model, "--data", test)[0])
    scores |= {key: figures[key] for key in ("spectral_snr", "untrained_snr")}
    if name == "speech":
        scores |= judge("speech", test, out / "results")
    if task == "codec":
        for file in files:
            run(PROGRAM, "encode", model, "--in", file, "--out", out / f"{file.stem}.tokens")
        scores["bits_on_disk"] = 8 * sum(f.stat().st_size for f in out.glob("*.tokens")) / seconds
    measure.print_header(*scores)
    measure.print_row(*(f"{value:.5g}" for value in scores.values()))


def generate(out: Path) -> None:
    run(PROGRAM, "sample", out / "run", "--out", out / "results", "--count", 200)
    made, real = judge("drums", out / "results"), judge("drums", out / "data/train")
    measure.print_header("made (real)", *real["kick"])
    for name, scores in real.items():
        measure.print_row(name, *(f"{made[name][key]:.3g} ({scores[key]:.3g})" for key in scores))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("row", choices=ROWS)
    parser.add_argument("out", type=Path, help="a new folder for the data, the run and its results")
    parser.add_argument("--minutes", type=float, help="default: the row's, by timing PyTorch")
    args, flags = parser.parse_known_args()

    task, name, units = ROWS[args.row]
    minutes = args.minutes or units * unit_minutes()
    args.out.mkdir(parents=True)
    run(sys.executable, PEER / "data_sets.py", name, args.out / "data")
    flags += ["--conditional"] if task == "audio" else []
    places = ["--data", args.out / "data/train", "--out", args.out / "run"]
    run(PROGRAM, "train", task, *places, "--minutes", minutes, *flags)
    print(f"trained for {minutes:.1f} minutes")
    if task == "audio":
        generate(args.out)
    else:
        pass_through(task, name, args.out)


if __name__ == "__main__":
    main()
