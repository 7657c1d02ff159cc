#!/usr/bin/env python3
"""PyTorch's bfloat16 training step of one workload on a GPU, in its eager and its fastest form.

Each line of the input names a method of Peer, and is answered with a line of JSON. That lets
gpu_steps.py compile all workloads at once, and still time each of them alone.
"""

import json
import statistics
import sys
import time
from collections.abc import Callable

import torch
from models import build, load_config
from step_time import RECIPES, Trainer, loss_function


def seconds_of(step: Callable[[], object], steps: int) -> float:
    """The median over rounds of `steps` steps, between which nothing waits for the GPU."""
    rounds = []
    for _ in range(6):
        start = time.perf_counter()
        for _ in range(steps):
            step()
        torch.cuda.synchronize()
        rounds.append((time.perf_counter() - start) / steps)
    return statistics.median(rounds[1:])


class Peer:
    def __init__(self, workload: str) -> None:
        torch.backends.cudnn.benchmark = True
        self.workload, self.config = workload, load_config(workload)
        self.model = build(self.config)

    def step(self) -> None:
        self.trainer.step(self.loss)

    def ready(self) -> str:
        return torch.__version__

    def eager(self) -> float:
        """The first use of the GPU, so that cuDNN times its kernels undisturbed."""
        torch.cuda.set_stream(torch.cuda.Stream())  # The default one cannot be captured.
        model = self.model.to("cuda", memory_format=torch.channels_last)
        self.trainer = Trainer(model, "cuda", bf16=True)
        self.loss = loss_function(model, self.config, RECIPES[self.workload]["batch_size"], "cuda")
        return seconds_of(self.step, 5)

    def compile(self) -> None:
        self.loss = torch.compile(self.loss)
        for _ in range(3):
            self.step()
        torch.cuda.synchronize()

    def captured(self) -> float:
        """The whole step as one CUDA graph, with the clipping, AdamW and the average."""
        self.graph = torch.cuda.CUDAGraph()
        self.model.zero_grad()
        with torch.cuda.graph(self.graph, stream=torch.cuda.current_stream()):
            self.step()
        return seconds_of(self.graph.replay, 30)


def serve(peer: Peer) -> None:
    for line in sys.stdin:
        print(json.dumps(getattr(peer, line.strip())()), flush=True)


if __name__ == "__main__":
    serve(Peer(sys.argv[1]))
