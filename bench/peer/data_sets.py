#!/usr/bin/env python3
"""Make a real data set from Debian's packages, split into FOLDER/train and FOLDER/test.

  emoji   1,794 RGBA pictures at 32x32, each with a caption in a .txt file (ruby-tanuki-emoji)
  units   72x72 game sprites, a sub-folder for each faction (wesnoth-1.16-data)
  speech  620 sentences of one speaker at 16 kHz (festvox-ru)
  drums   70 hits of five classes at 44.1 kHz, all in train/ (sonic-pi-samples)
  music   excerpts of orchestral game music in stereo at 44.1 kHz (wesnoth-1.16-music)
  pedal   dry.wav and wet.wav at 48 kHz: sonic-pi-samples through guitarix's overdrive pedal,
          which needs `apt-get install guitarix-lv2 lilv-utils`
  amplifier  the same, with that pedal in front of guitarix's metal amplifier at full gain

Near-duplicates, such as skin tones and the frames of an animation, stay on one side of the split.
The files belong to their packages' authors: never commit them.
"""

import argparse
import json
import re
import shutil
import subprocess
import tempfile
import zlib
from pathlib import Path

import numpy as np
import soundfile
from PIL import Image
from scipy.signal import resample_poly

GUITARIX = "http://guitarix.sourceforge.net/plugins/"  # How LV2 names them. It is never fetched.


def unpacked(package: str) -> Path:
    folder = Path(tempfile.gettempdir()) / "tapegrad-packages" / package
    if not folder.exists():
        with tempfile.TemporaryDirectory() as scratch:
            subprocess.run(["apt-get", "download", "-qq", package], cwd=scratch, check=True)
            subprocess.run(
                ["dpkg-deb", "-x", next(Path(scratch).glob("*.deb")), f"{scratch}/x"], check=True
            )
            folder.parent.mkdir(exist_ok=True)
            shutil.move(f"{scratch}/x", folder)
    return folder


def side(out: Path, family: str, salt: str) -> Path:
    return out / ("test" if zlib.crc32((salt + family).encode()) % 6 == 0 else "train")


def emoji(out: Path, salt: str) -> None:
    root = unpacked("ruby-tanuki-emoji")
    index = json.loads(next(root.rglob("index-3.3.0.json")).read_text())
    about = {entry["unicode"].lower(): entry for entry in index.values()}
    for file in sorted(next(root.rglob("images/tanuki_emoji")).glob("*.png")):
        code = file.stem.removeprefix("emoji_u").replace("_", "-").lower()
        folder = side(out, re.sub(r"-1f3f[b-f]", "", code), salt)
        Image.open(file).convert("RGBA").resize((32, 32), Image.Resampling.LANCZOS).save(
            folder / f"{code}.png"
        )
        if entry := about.get(code):
            words = [entry["name"].lower(), entry["category"], *entry["keywords"]]
            (folder / f"{code}.txt").write_text(", ".join(dict.fromkeys(words)) + "\n")


def units(out: Path, salt: str) -> None:
    root = next(unpacked("wesnoth-1.16-data").rglob("data/core/images/units"))
    for file in sorted(root.glob("*/**/*.png")):
        if Image.open(file).size == (72, 72):
            faction, *rest = file.relative_to(root).parts
            folder = side(out, faction + re.split(r"[-+.]", file.name)[0], salt) / faction
            folder.mkdir(exist_ok=True)
            shutil.copy(file, folder / "-".join(rest))


def speech(out: Path, salt: str) -> None:
    for i, file in enumerate(sorted(unpacked("festvox-ru").rglob("wav/*.wav"))):
        shutil.copy(file, out / ("train" if i < 600 else "test"))


def drums(out: Path, salt: str) -> None:
    names = {
        "kick": "^bd_|kick|drum_bass",
        "snare": "^sn_|snare",
        "tom": "_tom",
        "cymbal": "cymbal|splash",
        "tabla": "^tabla",
    }
    for name, pattern in names.items():
        (out / "train" / name).mkdir()
        for file in unpacked("sonic-pi-samples").rglob("*.flac"):
            if re.search(pattern, file.stem):
                shutil.copy(file, out / "train" / name)


def music(out: Path, salt: str) -> None:
    for file in sorted(unpacked("wesnoth-1.16-music").rglob("*.ogg")):
        rate, folder = soundfile.info(file).samplerate, side(out, file.stem, salt)
        seconds = 60 if folder.name == "train" else 15
        wave, _ = soundfile.read(file, frames=seconds * rate, start=20 * rate)
        if rate == 44100 and len(wave) == seconds * rate:
            soundfile.write(folder / f"{file.stem}.wav", wave.clip(-1, 1), rate)


def play(plugin: str, knobs: dict[str, float], dry: Path, wet: Path) -> None:
    settings = [word for name, value in knobs.items() for word in ("-c", name, str(value))]
    subprocess.run(["lv2apply", "-i", dry, "-o", wet, *settings, GUITARIX + plugin], check=True)


def pedal(out: Path, salt: str) -> None:
    random = np.random.default_rng(zlib.crc32(salt.encode()))
    parts: dict[str, list[np.ndarray]] = {"train": [], "test": []}
    for file in sorted(unpacked("sonic-pi-samples").rglob("*.flac")):
        if file.stem.startswith(("guit", "bass", "loop", "ambi", "tabla", "elec")):
            wave, rate = soundfile.read(file, always_2d=True)
            wave = resample_poly(wave[: 4 * rate, 0], 48000, rate)
            wave = wave / abs(wave).max() * random.uniform(0.1, 0.5)
            held = file.stem in ("guit_e_slide", "guit_em9", "bass_woodsy_c")
            parts["test" if held else "train"].append(wave)
    for name, waves in parts.items():
        soundfile.write(out / name / "dry.wav", np.concatenate(waves), 48000, "FLOAT")
        level_and_drive = {"fslider0_": -4, "fslider2_": 0.9}
        play("gxts9#ts9sim", level_and_drive, out / name / "dry.wav", out / name / "wet.wav")


def amplifier(out: Path, salt: str) -> None:
    pedal(out, salt)
    for wet in (out / "train/wet.wav", out / "test/wet.wav"):
        driven = wet.rename(wet.with_name("driven.wav"))
        play("gxmetal_amp#metal_amp", {"DRIVE": 20, "PREGAIN": 20, "HIGHGAIN": 1}, driven, wet)
        driven.unlink()


def main() -> None:
    makers = {
        maker.__name__: maker for maker in (emoji, units, speech, drums, music, pedal, amplifier)
    }
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("name", choices=makers)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--salt", default="", help="gives another split, or other levels")
    args = parser.parse_args()
    for split in ("train", "test"):
        (args.folder / split).mkdir(parents=True)
    makers[args.name](args.folder, args.salt)


if __name__ == "__main__":
    main()
