"""CUDA graphs, imitated on a CPU, and a count of what a GPU would be asked to do.

The imitation stands in for `torch.cuda`, and keeps the harshest rules of any torch that we support:

- A replay repeats the recorded ops on the recorded addresses, and runs none of the Python again.
- An op that needs the host spoils its capture, and a spoiled capture spoils its memory pool.
- Dropping a graph frees the workspace of every graph that was captured on its stream. There are 32 streams in all.
- The garbage collector must rest during a capture.

Where CUDA would raise, it raises. Where CUDA would go wrong in silence, it fails the test.
"""

import gc
from collections import Counter
from itertools import cycle
from types import SimpleNamespace

import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode, _disable_current_modes

from specviz.backends.static import ops
from specviz.backends.torch_ops import TorchOps

NEEDS_THE_HOST = {
    torch.ops.aten._local_scalar_dense.default,
    torch.ops.aten.nonzero.default,
    torch.ops.aten.lift_fresh.default,
}


def _tensors(result):
    return result if isinstance(result, tuple | list) else (result,)


class _Tape(TorchDispatchMode):
    def __init__(self):
        super().__init__()
        self.calls, self.spoiled = [], False

    def __torch_dispatch__(self, op, types, args=(), kwargs=None):
        if op in NEEDS_THE_HOST:
            self.spoiled = True
            raise RuntimeError(f"{op} is not permitted when stream is capturing")
        result = op(*args, **(kwargs or {}))
        if not op.is_view:
            self.calls.append((op, args, kwargs or {}, _tensors(result)))
        return result


class _Stream:
    def __init__(self):
        self.workspace = object()

    def wait_stream(self, other):
        pass

    def synchronize(self):
        pass


class _Graph:
    def __init__(self, imitation):
        self._imitation, self._captured = imitation, False

    def capture_begin(self, pool, capture_error_mode):
        if gc.isenabled():
            pytest.fail("the collector may free a graph in the middle of this capture")
        self._pool = pool or _new_pool()
        if self._pool.recording:
            raise RuntimeError("beginAllocateToPool: already recording to mempool_id")
        self._stream, self._pool.recording = self._imitation.stream, True
        self._workspace, self._tape = self._stream.workspace, _Tape()
        self._tape.__enter__()

    def capture_end(self):
        self._tape.__exit__(None, None, None)
        if self._tape.spoiled:
            raise RuntimeError("operation failed due to a previous error during capture")
        self._captured, self._pool.recording = True, False
        self._imitation.num_captures += 1
        self._imitation.num_alive += 1

    def pool(self):
        return self._pool

    def replay(self):
        if not self._captured or self._workspace is not self._stream.workspace:
            pytest.fail("this graph uses memory that has been freed")
        self._imitation.counts["replays"] += 1
        with _disable_current_modes():
            for op, args, kwargs, recorded in self._tape.calls:
                for old, new in zip(recorded, _tensors(op(*args, **kwargs)), strict=True):
                    if new is not old:  # an op in place has written there already
                        old.copy_(new)

    def reset(self):
        if self._captured:
            self._captured, self._tape, self._stream.workspace = False, None, object()
            self._imitation.num_alive -= 1

    __del__ = reset


def _new_pool():
    return SimpleNamespace(recording=False)


class Imitation:
    """Has the static backend capture and replay its work on a CPU."""

    def __init__(self, monkeypatch):
        self.counts, self.num_captures, self.num_alive = Counter(), 0, 0
        streams = cycle([_Stream() for _ in range(32)])
        monkeypatch.setattr(torch.cuda, "CUDAGraph", lambda: _Graph(self))
        monkeypatch.setattr(torch.cuda, "graph_pool_handle", _new_pool)
        monkeypatch.setattr(torch.cuda, "Stream", lambda device: next(streams))
        monkeypatch.setattr(torch.cuda, "current_stream", lambda device: None)
        monkeypatch.setattr(torch.cuda, "stream", self._on_stream)
        monkeypatch.setattr(ops, "capture_for", ops.CudaCapture)

    def _on_stream(self, stream):
        self.stream = stream
        return _disable_current_modes()  # a capture's launches are not a round's


class Tally(TorchDispatchMode):
    """Counts the kernels launched outside any replay, and the transfers back to the host."""

    def __init__(self, counts, monkeypatch):
        super().__init__()
        self.counts, fetch = counts, TorchOps.fetch

        def counted(ops, x):
            counts.update(transfers=1, numbers=x.numel())
            return fetch(ops, x)

        monkeypatch.setattr(TorchOps, "fetch", counted)

    def __torch_dispatch__(self, op, types, args=(), kwargs=None):
        assert op is not torch.ops.aten._local_scalar_dense.default, "a transfer that bypasses `fetch`"
        self.counts["launches"] += not (op.is_view or op is torch.ops.aten._unsafe_view.default)
        return op(*args, **(kwargs or {}))
