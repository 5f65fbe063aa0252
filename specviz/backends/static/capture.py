"""Capturing CUDA graphs, and dropping them safely. They are captured directly, since ZeroGPU has no `torch.compile`.

Three faults of torch shape this module:

- Graphs that were captured on one stream share a cuBLAS workspace, and from torch 2.12 dropping any of them frees it
  (pytorch 193402). So each model has a stream of its own, and its graphs are only ever dropped all together.
- Before torch 2.13, a capture that fails leaves its memory pool unusable (pytorch 180395). So the next gets a new pool.
- The garbage collector may free another model's graph in the middle of a capture, which breaks it (pytorch 161037).
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any
from weakref import WeakSet, WeakValueDictionary

import torch
from torch import Tensor

from specviz.system import collector

Outputs = tuple[Tensor, ...]
MAX_UNUSED = 48
"""How many graphs that nobody will replay again are kept, before all are dropped."""
_NUM_STREAMS = 32  # torch hands out the same ones in turn
_stream_owners = WeakValueDictionary[Any, "CudaCapture"]()
_failed: list[torch.cuda.CUDAGraph] = []
"""Kept for good, since torch's allocator may still point at a graph whose capture did not end."""


@dataclass(eq=False)
class Graph:
    """A captured function. Each replay writes the same `outputs`."""

    replay: Callable[[], None] | None
    """None once the graph has been dropped. The function must then be captured again."""
    outputs: Outputs


class CudaCapture:
    """Owns the graphs of one model. They share their scratch memory, so outputs must be read before the next replay."""

    def __init__(self, device: torch.device) -> None:
        streams = (torch.cuda.Stream(device) for _ in range(_NUM_STREAMS))
        stream = next((stream for stream in streams if stream not in _stream_owners), None)
        if stream is None:
            raise RuntimeError(f"{_NUM_STREAMS} other models hold every CUDA stream")
        self._device, self._stream, self._pool = device, stream, torch.cuda.graph_pool_handle()
        _stream_owners[stream] = self
        self._captured: list[torch.cuda.CUDAGraph] = []
        self._in_use = WeakSet[Graph]()

    def __call__(self, function: Callable[[], Outputs]) -> Graph:
        if len(self._captured) - len(self._in_use) >= MAX_UNUSED:
            self.drop_all()
        self._stream.wait_stream(torch.cuda.current_stream(self._device))
        with collector.paused(), torch.cuda.stream(self._stream):
            function()  # libraries allocate and pick their kernels on first use, which a capture forbids
            self._stream.synchronize()
            graph = self._capture(function)
        self._in_use.add(graph)
        return graph

    def _capture(self, function: Callable[[], Outputs]) -> Graph:
        cuda_graph = torch.cuda.CUDAGraph()
        self._captured.append(cuda_graph)
        try:
            cuda_graph.capture_begin(self._pool, capture_error_mode="thread_local")
            try:
                return Graph(cuda_graph.replay, function())
            finally:
                cuda_graph.capture_end()
        except BaseException:
            _failed.append(cuda_graph)
            self._pool = torch.cuda.graph_pool_handle()
            raise

    def drop_all(self) -> None:
        """Free every graph and their scratch memory. Any that is still in use is captured again when next needed."""
        for graph in self._in_use:
            graph.replay, graph.outputs = None, ()
        for cuda_graph in self._captured:
            cuda_graph.reset()
        self._captured, self._in_use, self._pool = [], WeakSet(), torch.cuda.graph_pool_handle()
