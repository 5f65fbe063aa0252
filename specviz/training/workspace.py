"""The folder in which an unfinished training keeps its checkpoint and, by default, its texts."""

import json
from contextlib import suppress
from itertools import count
from pathlib import Path
from typing import Any

from safetensors import SafetensorError, safe_open

from specviz.errors import SpecvizError
from specviz.system import files
from specviz.training.library import STATES, TEXTS
from specviz.training.recipe import Recipe

_STATE = "state.json"
_CHECKPOINTS = ("checkpoint-heads.safetensors", "checkpoint-parallel.safetensors")


class Workspace:
    """Claims the folder, and checks that a resumed training is the same one. It touches only training's own files."""

    def __init__(self, out: Path, model: str, material: str | None, recipe: Recipe) -> None:
        """`material` is a digest of the user's own text, if any."""
        state = {"model": model, "material": material, "recipe": recipe.changes()}
        try:
            self.folder, began = _claim(out)
        except OSError as error:
            raise SpecvizError(f"Cannot train in {out} ({error.strerror}); choose another --out.") from error
        began = {**state, **began}
        if began["model"] != model:
            raise SpecvizError(f"{out} holds an unfinished training of {began['model']}; choose another --out.")
        if began["material"] != material:
            raise SpecvizError(f"{out} holds an unfinished training on other --text; give that, or another --out.")
        for checkpoint in self._checkpoints():
            try:
                safe_open(checkpoint, "pt")
            except (SafetensorError, OSError):  # fitting starts again, on the same texts
                checkpoint.unlink(missing_ok=True)
        if began["recipe"] != state["recipe"] and self.fitting_has_begun:
            raise SpecvizError(f"{out} holds an unfinished training by another --recipe; give that, or another --out.")
        files.write_text(self.folder / _STATE, json.dumps(state))

    def checkpoint(self, name: str) -> Path:
        return self.folder / f"checkpoint-{name}.safetensors"

    @property
    def fitting_has_begun(self) -> bool:
        return bool(self._checkpoints())

    def remove(self, keep_texts: bool) -> None:
        """Delete training's own files, and the folder if that leaves it empty."""
        for pattern in (*_CHECKPOINTS, *(() if keep_texts else (TEXTS, STATES)), _STATE):
            for path in [*self.folder.glob(pattern), *self.folder.glob(f".{pattern}.*.part")]:
                path.unlink()
        with suppress(OSError):
            self.folder.rmdir()

    def _checkpoints(self) -> list[Path]:
        return [self.folder / name for name in _CHECKPOINTS if (self.folder / name).exists()]


def _claim(out: Path) -> tuple[Path, dict[str, Any]]:
    """The first of `unfinished`, `unfinished-2`, ... that is empty or a training's, and how that training began."""
    numbers = count(1)
    while True:
        folder = out / f"unfinished-{next(numbers)}".removesuffix("-1")
        if folder.exists() and not folder.is_dir():
            continue
        folder.mkdir(parents=True, exist_ok=True)
        if all(path.match(f".{_STATE}.*.part") for path in folder.iterdir()):  # another process may be claiming it
            return folder, {}
        with suppress(FileNotFoundError, ValueError, TypeError):
            began = dict(json.loads((folder / _STATE).read_bytes()))
            if {"model", "material"} <= began.keys() <= {"model", "material", "recipe"}:
                return folder, began
