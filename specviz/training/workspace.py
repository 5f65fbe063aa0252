"""The folder in which an unfinished training keeps its checkpoint and, by default, its texts."""

from __future__ import annotations

import json
import shutil
from contextlib import suppress
from pathlib import Path

from safetensors import SafetensorError, safe_open

from specviz import files
from specviz.errors import SpecvizError
from specviz.training.recipe import Recipe


class Workspace:
    def __init__(self, out: Path, model: str, material: str | None, recipe: Recipe) -> None:
        """`material` is a digest of the user's own text, if any."""
        self.folder, began = out / "unfinished", {}
        state = {"model": model, "material": material, "recipe": recipe.changes()}
        try:
            self.folder.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise SpecvizError(f"Cannot train in {out} ({error.strerror}); choose another --out.") from error
        with suppress(FileNotFoundError, ValueError, TypeError):
            began = dict(json.loads((self.folder / "state.json").read_bytes()))
        began = {**state, **began}
        if began["model"] != model:
            raise SpecvizError(f"{out} holds an unfinished training of {began['model']}; choose another --out.")
        if began["material"] != material:
            raise SpecvizError(f"{out} holds an unfinished training on other --text; give that, or another --out.")
        for checkpoint in self._checkpoints():
            if not _is_whole(checkpoint):  # fitting starts again, on the same texts
                checkpoint.unlink(missing_ok=True)
        if began["recipe"] != state["recipe"] and self.fitting_has_begun:
            raise SpecvizError(f"{out} holds an unfinished training by another --recipe; give that, or another --out.")
        files.write_text(self.folder / "state.json", json.dumps(state))

    def checkpoint(self, name: str) -> Path:
        return self.folder / f"checkpoint-{name}.safetensors"

    @property
    def fitting_has_begun(self) -> bool:
        return bool(self._checkpoints())

    def remove(self) -> None:
        shutil.rmtree(self.folder)

    def _checkpoints(self) -> list[Path]:
        return list(self.folder.glob(self.checkpoint("*").name))


def _is_whole(checkpoint: Path) -> bool:
    try:
        with safe_open(checkpoint, "pt"):
            return True
    except (SafetensorError, OSError):
        return False
