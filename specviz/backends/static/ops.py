"""Torch's ops with fixed shapes: a few sizes of pass, a few of KV cache, and a pool of what graphs point into."""

import weakref
from collections import deque
from collections.abc import Callable, Hashable
from typing import Any

import numpy as np
import torch

from specviz.backends.base import PROMPT_CHUNK
from specviz.backends.ops import Kept, Rows
from specviz.backends.static import graphs
from specviz.backends.static.capture import CudaCapture
from specviz.backends.torch_ops import TorchOps

SIZES = (1, 2, 4, 8, 16, 24, 48, PROMPT_CHUNK)
SMALLEST_ROOM = 512
_SPARES = 4  # of each kind and size; one run borrows up to three caches


def capture_for(device: torch.device) -> CudaCapture | None:
    """What captures graphs on this device. Only CUDA has them; elsewhere the same code runs eagerly."""
    return CudaCapture(device) if device.type == "cuda" else None


class StaticOps(TorchOps):
    def __init__(self, device: torch.device) -> None:
        super().__init__(device)
        self.capture = capture_for(device)
        self._spares: dict[Hashable, deque[Any]] = {}

    def replay(self) -> graphs.Graphs:
        return graphs.Graphs(self.device, self.capture)

    def padded(self, x: Rows) -> Rows:
        missing = next((size - len(x) for size in SIZES if size >= len(x)), 0)
        if not missing:
            return x
        if isinstance(x, np.ndarray):
            return np.concatenate([x, x[-1:].repeat(missing, 0)])
        return torch.cat([x, x[-1:].expand(missing, *x.shape[1:])])

    def room_for(self, capacity: int) -> int:
        return max(SMALLEST_ROOM, 1 << (capacity - 1).bit_length())

    def span(self, length: int, num_slots: int) -> int:
        return num_slots

    def borrow(self, owner: object, key: Hashable, make: Callable[[], Kept]) -> Kept:
        spares = self._spares.setdefault(key, deque(maxlen=_SPARES))
        kept = spares.pop() if spares else make()
        weakref.finalize(owner, spares.append, kept)
        return kept

    def release(self) -> None:
        for spares in self._spares.values():
            spares.clear()
        if self.capture:
            self.capture.drop_all()
        super().release()
