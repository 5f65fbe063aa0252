"""What to do when a GPU fails in the middle of a run."""

from __future__ import annotations

import gc
from dataclasses import dataclass
from functools import cached_property

from specviz.decoding.prefixes import Prefixes
from specviz.engine.setup import Setup, Spec, assemble
from specviz.errors import first_line
from specviz.models import devices


@dataclass(frozen=True)
class Verdict:
    leave_gpu: bool
    reason: str


class Recovery:
    """Running out of memory concerns one run, and the next tries the GPU again. A GPU that is lost stays lost."""

    def __init__(self, setup: Setup, spec: Spec, prefixes: Prefixes) -> None:
        self._setup, self._spec, self._prefixes = setup, spec, prefixes
        self.lost: str | None = None
        """Why the GPU no longer answers. Only a new process can have it back."""

    @cached_property
    def stand_in(self) -> Setup:
        return assemble(self._spec.on_cpu(), lambda _: None)

    def judge(self, error: RuntimeError, first_failure: bool) -> Verdict | None:
        """None if the device is not to blame."""
        device = self._setup.model.device
        if devices.is_out_of_memory(error):
            return Verdict(not first_failure, f"The GPU ran out of memory ({first_line(error)[:60]})")
        if devices.responds(device):
            return None
        self.lost = f"The GPU stopped answering ({first_line(error)[:60]})"
        return Verdict(True, self.lost)

    def free_memory(self) -> None:
        self._prefixes.clear()
        gc.collect()  # the failed step's caches go back to their pool first
        if not self.lost:
            self._setup.model.ops.release()
