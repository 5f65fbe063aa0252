"""CUDA graphs. Eager torch on a GPU waits for kernel launches, not for memory; a replay is one launch."""

import time
from collections import OrderedDict
from collections.abc import Callable, Hashable
from itertools import pairwise
from typing import Any, ClassVar

import numpy as np
import torch
from torch import Tensor

from specviz.backends.static.capture import CudaCapture, Graph, Outputs

_MAX_GRAPHS = 48  # for one KV cache; each sampling setting has its own, and visitors can ask for any


class Graphs:
    """A `Replay` that records each function once for each shape of its inputs. With no `capture`, it runs eagerly."""

    capture_seconds: ClassVar[float] = 0.0
    """Spent on recording, in this process. That is warm-up, so the clock leaves it out."""

    def __init__(self, device: torch.device, capture: CudaCapture | None) -> None:
        self._device, self._capture = device, capture
        self._recorded: OrderedDict[Hashable, tuple[list[Any], Graph]] = OrderedDict()

    def __call__(self, function: Callable[..., Outputs], *inputs: Any) -> Outputs:
        return tuple(output.clone() for output in self.in_place(function, *inputs))

    def in_place(self, function: Callable[..., Outputs], *inputs: Any) -> Outputs:
        """The graph's own outputs, which the next replay of any of the model's graphs may overwrite."""
        given = [torch.from_numpy(x) if isinstance(x, np.ndarray) else x for x in inputs]
        if self._capture is None:
            return function(*(x.to(self._device) if isinstance(x, Tensor) else x for x in given))
        key = function.__name__, *(x.shape if isinstance(x, Tensor) else x for x in given)
        if key not in self._recorded or self._recorded[key][1].replay is None:
            started = time.perf_counter()
            own = [x.to(self._device, copy=True) if isinstance(x, Tensor) else x for x in given]
            self._recorded[key] = own, self._capture(lambda: function(*own))
            Graphs.capture_seconds += time.perf_counter() - started
        self._recorded.move_to_end(key)
        if len(self._recorded) > _MAX_GRAPHS:
            self._recorded.popitem(last=False)
        buffers, graph = self._recorded[key]
        for buffer, x in zip(buffers, given, strict=True):
            if isinstance(x, Tensor):
                buffer.copy_(x, non_blocking=True)
        assert graph.replay
        graph.replay()
        return graph.outputs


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
