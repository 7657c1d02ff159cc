"""The runs of `tapegrad train` that the GPU's step is timed and counted on, with made-up data."""

from pathlib import Path

import measure
from measure import BATCH_SIZES, PEER

# Each task's own model, optimiser and batch size, for 32 x 32 pictures and for sound at 16 kHz.
DEFAULTS = {f"default-{task}": task for task in ("image", "audio", "vocoder", "codec", "effect")}
WORKLOADS = [*BATCH_SIZES, *DEFAULTS]


def task_and_data(name: str, folder: Path) -> list[object]:
    if name in BATCH_SIZES:
        config = measure.workload(name)
        return [
            *(measure.TASKS[config["_class_name"]], "--data", measure.write_noise(config, folder)),
            *("--model", PEER / "workloads" / f"{name}.json", "--batch-size", BATCH_SIZES[name]),
            *("--optimizer", "adamw"),
        ]
    task = DEFAULTS[name]
    if task == "effect":
        take = measure.write_clip(folder / "take.wav", 48000, 20 * 48000)
        return [task, "--input", take, "--data", take, "--delay", 0]
    pictures = {"in_channels": 3, "sample_size": 32}
    clips = {"sample_rate": 16000, "segment_samples": 16000}
    return [task, "--data", measure.write_noise(pictures if task == "image" else clips, folder)]


def command(name: str, folder: Path, steps: int) -> list[str]:
    """Writes the data into `folder`. The command trains into its sub-folder run."""
    (folder / "data").mkdir()
    words = [
        *(measure.BIN / "tapegrad", "train", *task_and_data(name, folder / "data")),
        *("--out", folder / "run", "--device", "cuda", "--precision", "bf16", "--steps", steps),
        *("--sample-every", 0, "--save-every", steps),
        *([] if name == "default-audio" else ["--hold-out", 0]),
    ]
    return [str(word) for word in words]
