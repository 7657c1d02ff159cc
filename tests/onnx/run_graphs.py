"""Runs the jobs in a folder with ONNX Runtime, after ONNX's own checker has passed each graph.

A job is a folder with `graph.onnx` and an `.npy` for each input. Its outputs go to `out/` there, or
else an error goes to `error.txt`.
"""

import sys
from pathlib import Path

import numpy as np
import onnx
import onnxruntime


def run(job):
    graph = str(job / "graph.onnx")
    onnx.checker.check_model(graph, full_check=True)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(graph, options, providers=["CPUExecutionProvider"])
    outputs = session.run(None, {file.stem: np.load(file) for file in job.glob("*.npy")})
    (job / "out").mkdir()
    for port, values in zip(session.get_outputs(), outputs, strict=True):
        np.save(job / "out" / port.name, values)


for job in Path(sys.argv[1]).iterdir():
    try:
        run(job)
    except Exception as error:
        (job / "error.txt").write_text(str(error))
