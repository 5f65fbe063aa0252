"""CUDA graphs. Eager torch on a GPU waits for kernel launches, not for memory; a replay is one launch.

They are captured directly, since ZeroGPU has no `torch.compile`.
"""

import time
from collections import OrderedDict
from collections.abc import Callable, Hashable
from itertools import pairwise
from typing import Any, ClassVar

import numpy as np
import torch
from torch import Tensor

_MAX_GRAPHS = 48  # for one KV cache; each sampling setting has its own, and visitors can ask for any
Outputs = tuple[Tensor, ...]
Capture = Callable[[Callable[[], Outputs]], Callable[[], Outputs]]
"""Records a function, and returns what plays it again. That may give the same tensors every time."""


class CudaCapture:
    """The graphs of one model share their scratch memory. So outputs must be read before the next replay."""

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
    """A `Replay` that records each function once for each shape of its inputs. With no `capture`, it runs eagerly."""

    capture_seconds: ClassVar[float] = 0.0
    """Spent on recording, in this process. That is warm-up, so the clock leaves it out."""

    def __init__(self, device: torch.device, capture: Capture | None) -> None:
        self._device, self._capture = device, capture
        self._recorded: OrderedDict[Hashable, tuple[list[Any], Callable[[], Outputs]]] = OrderedDict()

    def __call__(self, function: Callable[..., Outputs], *inputs: Any) -> Outputs:
        return tuple(output.clone() for output in self.in_place(function, *inputs))

    def in_place(self, function: Callable[..., Outputs], *inputs: Any) -> Outputs:
        """The graph's own outputs, which the next replay of any of the model's graphs may overwrite."""
        given = [torch.from_numpy(x) if isinstance(x, np.ndarray) else x for x in inputs]
        if self._capture is None:
            return function(*(x.to(self._device) if isinstance(x, Tensor) else x for x in given))
        key = function.__name__, *(x.shape if isinstance(x, Tensor) else x for x in given)
        if key not in self._recorded:
            started = time.perf_counter()
            if len(self._recorded) == _MAX_GRAPHS:
                self._recorded.popitem(last=False)
            own = [x.to(self._device, copy=True) if isinstance(x, Tensor) else x for x in given]
            self._recorded[key] = own, self._capture(lambda: function(*own))
            Graphs.capture_seconds += time.perf_counter() - started
        self._recorded.move_to_end(key)
        buffers, play = self._recorded[key]
        for buffer, x in zip(buffers, given, strict=True):
            if isinstance(x, Tensor):
                buffer.copy_(x, non_blocking=True)
        return play()


class PhaseClock:
    """Times the phases inside a graph, where the host's clock cannot see, by CUDA events that are replayed with it."""

    def __init__(self, device: torch.device) -> None:
        self._on_cuda = device.type == "cuda"
        self._marks: dict[str, Any] = {}

    def mark(self, phase: str) -> None:
        """This phase ends here. The first mark is the start."""
        if not self._on_cuda:
            self._marks[phase] = time.perf_counter()
            return
        if phase not in self._marks:
            self._marks[phase] = torch.cuda.Event(enable_timing=True, external=True)
        self._marks[phase].record()

    def shares(self) -> dict[str, float]:
        """Each phase's share of the latest replay, which must have ended."""
        times = {
            phase: before.elapsed_time(after) if self._on_cuda else after - before
            for (_, before), (phase, after) in pairwise(self._marks.items())
        }
        return {phase: own / sum(times.values()) for phase, own in times.items()}
