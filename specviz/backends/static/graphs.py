"""CUDA graphs. Eager torch on a GPU waits for kernel launches, not for memory; a replay is one launch.

They are captured directly, since ZeroGPU has no `torch.compile`.
"""

from __future__ import annotations

import time
from collections.abc import Callable, Hashable
from typing import Any, ClassVar

import numpy as np
import torch
from torch import Tensor

Outputs = tuple[Tensor, ...]
Capture = Callable[[Callable[[], Outputs]], Callable[[], Outputs]]
"""Records a function, and returns what plays it again. That may give the same tensors every time."""


class CudaCapture:
    """The graphs of one model share their scratch memory. That is safe, as outputs are copied after each replay."""

    def __init__(self, device: torch.device) -> None:
        self._device, self._stream = device, torch.cuda.Stream(device)
        self._first: torch.cuda.CUDAGraph | None = None  # the shared memory lives as long as a graph does

    def __call__(self, function: Callable[[], Outputs]) -> Callable[[], Outputs]:
        graph, stream = torch.cuda.CUDAGraph(), self._stream
        stream.wait_stream(torch.cuda.current_stream(self._device))
        with torch.cuda.stream(stream):
            function()  # libraries allocate and pick their kernels on first use, which a capture forbids
            stream.synchronize()
            graph.capture_begin(self._first.pool() if self._first else None, capture_error_mode="thread_local")
            try:
                outputs = function()
            finally:
                graph.capture_end()
        self._first = self._first or graph

        def play() -> Outputs:
            graph.replay()
            return outputs

        return play


class Graphs:
    """A `Replay` that records each function once for each shape of its inputs."""

    capture_seconds: ClassVar[float] = 0.0
    """Spent on recording, in this process. That is warm-up, so the clock leaves it out."""

    def __init__(self, device: torch.device, capture: Capture) -> None:
        self._device, self._capture = device, capture
        self._recorded: dict[Hashable, tuple[list[Any], Callable[[], Outputs]]] = {}

    def __call__(self, function: Callable[..., Outputs], *inputs: Any) -> Outputs:
        given = [torch.from_numpy(x) if isinstance(x, np.ndarray) else x for x in inputs]
        key = function.__name__, *(x.shape if isinstance(x, Tensor) else x for x in given)
        if key not in self._recorded:
            started = time.perf_counter()
            own = [x.to(self._device, copy=True) if isinstance(x, Tensor) else x for x in given]
            self._recorded[key] = own, self._capture(lambda: function(*own))
            Graphs.capture_seconds += time.perf_counter() - started
        buffers, play = self._recorded[key]
        for buffer, x in zip(buffers, given, strict=True):
            if isinstance(x, Tensor):
                buffer.copy_(x, non_blocking=True)
        return tuple(output.clone() for output in play())
