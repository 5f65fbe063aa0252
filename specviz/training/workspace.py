"""The folder in which an unfinished training keeps its data and its place."""

from __future__ import annotations

import json
import shutil
from pathlib import Path

from safetensors import SafetensorError, safe_open

from specviz import files
from specviz.errors import SpecvizError
from specviz.training.data import Example, load_shard, save_shard


class Workspace:
    def __init__(self, out: Path, model: str, material: str | None = None) -> None:
        """`material` is a digest of the user's own text, if any."""
        self.folder = out / "unfinished"
        self._state_file = self.folder / "state.json"
        self._state = {"model": model, "material": material, "shards": 0, "data_seconds": 0.0}
        try:
            self.folder.mkdir(parents=True, exist_ok=True)
            if self._state_file.exists():
                stored = json.loads(self._state_file.read_bytes())
                self._state = {name: stored[name] for name in self._state}
        except (OSError, ValueError, KeyError, TypeError) as error:
            raise SpecvizError(f"Cannot train in {out} ({error}); choose another --out.") from error
        if self._state["model"] != model:
            raise SpecvizError(f"{out} holds an unfinished training of {self._state['model']}; choose another --out.")
        if self._state["material"] != material:
            raise SpecvizError(f"{out} holds an unfinished training on other --text; give that, or another --out.")
        for path in self.folder.glob(self.checkpoint("*").name):
            if not _is_whole(path):  # fitting starts again, on the same data
                path.unlink(missing_ok=True)

    def checkpoint(self, name: str) -> Path:
        return self.folder / f"checkpoint-{name}.safetensors"

    @property
    def fitting_has_begun(self) -> bool:
        return any(self.folder.glob(self.checkpoint("*").name))

    @property
    def num_shards(self) -> int:
        return int(str(self._state["shards"]))

    @property
    def data_seconds(self) -> float:
        return float(str(self._state["data_seconds"]))

    def write_shard(self, index: int, texts: list[Example]) -> None:
        save_shard(texts, self._shard_path(index))

    def count_shards(self, count: int, seconds: float) -> None:
        """Shards that were written count only once this is called. Every process calls it, with the same values."""
        self._state.update(shards=self.num_shards + count, data_seconds=self.data_seconds + seconds)
        files.write_text(self._state_file, json.dumps(self._state))

    def damaged_shards(self) -> list[int]:
        """Those that were counted, and have since been cut short or lost."""
        return [index for index in range(self.num_shards) if not _is_whole(self._shard_path(index))]

    def texts(self) -> list[Example]:
        return [text for index in range(self.num_shards) for text in load_shard(self._shard_path(index))]

    def remove(self) -> None:
        shutil.rmtree(self.folder)

    def _shard_path(self, index: int) -> Path:
        return self.folder / f"shard-{index:05}.safetensors"


def _is_whole(path: Path) -> bool:
    try:
        with safe_open(path, "pt"):
            return True
    except (SafetensorError, OSError):
        return False
