"""Timings of passes that earlier loads made, so that a later load has to make only a few of its own."""

import json
from collections.abc import Sequence
from contextlib import suppress
from hashlib import sha256
from pathlib import Path

import torch
from huggingface_hub import constants

from specviz.backends.base import Model
from specviz.errors import SpecvizError
from specviz.system import files, machine

Sweep = list[float]
"""The seconds of one pass of each size."""
NEWEST = 9
"""How many sweeps are kept. Every load adds one, so a busy moment misleads only until a quiet load."""


class KeptTimings:
    """A file for all that decides a pass's time: the shapes of the weights, the kernels, the CPU and its threads.

    Only the tuned backend's are kept. The others' first passes also capture graphs and pick kernels, on every load.
    """

    def __init__(self, model: Model, sizes: Sequence[int]) -> None:
        self._path: Path | None = None
        if model.backend == "tuned" and model.waits_for_memory:  # a smaller model is timed in a moment
            from specviz.backends.tuned import compiling, tile

            weights = model.num_layers, model.layer_bytes, model.lm_head.shape, model.kv_bytes_per_token
            cpu = machine.cpu_name(), tile.FEATURES, torch.get_num_threads()
            self._key = repr((list(sizes), weights, compiling.VERSION, cpu))
            self._path = Path(constants.HF_ASSETS_CACHE, "specviz", f"timings-{self._checksum([])[:16]}.json")

    def read(self) -> list[Sweep]:
        """The sweeps, oldest first. A file that is missing or damaged holds none."""
        with suppress(OSError, ValueError, TypeError, KeyError):
            stored = json.loads(self._path.read_bytes()) if self._path else {}
            if stored["checksum"] == self._checksum(stored["sweeps"]):
                return list(stored["sweeps"])
        return []

    def write(self, sweeps: list[Sweep]) -> None:
        """Keep them if the disk allows. Otherwise the next load times more."""
        if self._path:
            with suppress(OSError, SpecvizError):
                self._path.parent.mkdir(parents=True, exist_ok=True)
                files.write_text(self._path, json.dumps({"sweeps": sweeps, "checksum": self._checksum(sweeps)}))

    def _checksum(self, sweeps: list[Sweep]) -> str:
        return sha256(repr((self._key, sweeps)).encode()).hexdigest()
