#!/usr/bin/env python3
"""Write cases/NAME.safetensors from the PyTorch twin NAME.py, for the program NAME.cpp to check.

usage: make_cases.py [NAME...], by default all. It needs PyTorch and safetensors.
The files are committed, so keep the twins small: about 20,000 parameters at most.
"""

import importlib
import sys
from pathlib import Path

import torch
from safetensors.torch import save_file

HERE = Path(__file__).resolve().parent


def write_case(name: str) -> None:
    twin = importlib.import_module(name)
    torch.manual_seed(0)
    model, inputs = twin.build()
    # Copied first, because a forward may update buffers.
    case = {f"model.{key}": value.clone() for key, value in model.state_dict().items()}
    case |= {f"input.{key}": value.clone() for key, value in inputs.items()}
    case["loss"] = twin.loss(model, inputs)
    case["loss"].backward()
    case |= {f"grad.{key}": value.grad for key, value in model.named_parameters()}
    tensors = {key: value.detach().contiguous() for key, value in case.items()}
    save_file(tensors, HERE / "cases" / f"{name}.safetensors")


if __name__ == "__main__":
    sys.dont_write_bytecode = True
    for port in sys.argv[1:] or [source.stem for source in HERE.glob("*.cpp")]:
        write_case(port)
