#!/usr/bin/env python3
"""Write small .nam files with Neural Amp Modeler's own code, beside this script.

The weights are random. Each file's metadata has a sound, and what that code makes of it.
It needs what bench/peer/amp.py does.
"""

import json
import sys
from pathlib import Path

import torch

sys.path.insert(0, str(Path(__file__).parents[3] / "bench/peer"))
import amp


def exported(model):
    for parameter in model.parameters():
        parameter.data.uniform_(-0.7, 0.7)
    model.sample_rate = 48000
    return model._get_export_dict() | {"metadata": {}}


def write(name, saved, player):
    sound = torch.rand(100) - 0.5
    with torch.no_grad():
        played = amp.init_from_nam(player).eval()(sound)
    saved["metadata"] = {"input": sound.tolist(), "output": played.tolist()}
    (Path(__file__).parent / f"{name}.nam").write_text(json.dumps(saved) + "\n")


def wavenet(*stacks):
    return exported(amp.WaveNet.init_from_config({"layers_configs": stacks, "head_scale": 0.3}))


def leaky(channels):
    head = {"out_channels": 1, "kernel_size": 4, "bias": True}
    options = {"kernel_sizes": [4, 2, 5], "dilations": [1, 7, 3], "activation": "LeakyReLU"}
    return wavenet(amp.stack(1, channels, 1) | options | {"head": head})


torch.manual_seed(0)
short = {"dilations": [1, 2, 8]}
new = wavenet(amp.stack(1, 3, 2) | short, amp.stack(3, 2, 1) | short)
# The keys of version 0.5, which most files have.
old = [
    {key: stack[key] for key in ("input_size", "condition_size", "channels", "dilations")}
    | {"kernel_size": 3, "activation": "Tanh", "gated": False}
    | {"head_size": stack["head"]["out_channels"], "head_bias": stack["head"]["bias"]}
    for stack in new["config"]["layers"]
]
write("wavenet", new | {"version": "0.5.4", "config": new["config"] | {"layers": old}}, new)

sizes = [{"max_value": 0.5, "model": leaky(1)}, {"max_value": 1.0, "model": leaky(3)}]
container = {"version": "0.7.0", "architecture": "SlimmableContainer", "weights": []}
write("container", container | {"config": {"submodels": sizes}}, sizes[-1]["model"])

lstm = exported(amp.LSTM(3, num_layers=2))
lstm["weights"] = (torch.rand(len(lstm["weights"])) - 0.5).tolist()  # A state that is not at rest.
write("lstm", lstm, lstm)
