"""CUDA graphs, imitated on a CPU, and a count of what a GPU would be asked to do."""

from collections import Counter

import torch
from torch.utils._python_dispatch import TorchDispatchMode, _disable_current_modes
from torch.utils._pytree import tree_leaves

from specviz.backends.torch_ops import TorchOps

NEEDS_THE_HOST = {
    torch.ops.aten._local_scalar_dense.default,
    torch.ops.aten.nonzero.default,
    torch.ops.aten.lift_fresh.default,
}


class _Tape(TorchDispatchMode):
    def __init__(self):
        super().__init__()
        self.calls = []

    def __torch_dispatch__(self, op, types, args=(), kwargs=None):
        assert op not in NEEDS_THE_HOST, f"{op} cannot be captured"
        result = op(*args, **(kwargs or {}))
        if not op.is_view:
            self.calls.append((op, args, kwargs or {}, result))
        return result


class Imitation:
    """Like a graph, it repeats the recorded ops on the recorded addresses, and runs none of the Python again."""

    def __init__(self):
        self.counts = Counter()

    def __call__(self, function):
        with _disable_current_modes():
            function()
            with _Tape() as tape:
                outputs = function()

        def play():
            self.counts["replays"] += 1
            with _disable_current_modes():
                for op, args, kwargs, recorded in tape.calls:
                    for old, new in zip(tree_leaves(recorded), tree_leaves(op(*args, **kwargs)), strict=True):
                        old.copy_(new)
            return outputs

        return play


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
