"""A folder of texts that one model has written, which later trainings can use again.

Each batch is `texts-N.json`, with the token ids, beside `states-N.safetensors`. The states are large and only a
cache: where they are missing, damaged or from other layers, the model reads the texts again.
"""

from __future__ import annotations

import json
from dataclasses import fields, replace
from pathlib import Path

from pydantic import BaseModel, ValidationError
from safetensors import SafetensorError, safe_open
from safetensors.torch import save_file

from specviz.backends.base import LayerIds
from specviz.errors import SpecvizError
from specviz.loading.checkpoint import LoadedModel
from specviz.system import files
from specviz.training.data import Example

FORMAT = 1
_OPENING = b'{"format":'


class Shard(BaseModel):
    format: int = FORMAT
    model: str
    fingerprint: list[float]
    material: str | None
    """A digest of the user's own text, if the prompts came from any."""
    seconds: float
    """What writing it added to the training's time."""
    texts: list[tuple[list[int], list[int], bool]]
    """A prompt, what the model wrote, and whether that is an answer."""


class Library:
    def __init__(self, folder: Path, loaded: LoadedModel, material: str | None) -> None:
        self._folder, self._loaded, self._material = folder, loaded, material
        try:
            folder.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise SpecvizError(f"Cannot keep texts in {folder} ({error.strerror}); choose another folder.") from error

    def shards(self) -> dict[int, Shard]:
        """By index. One that is damaged is left out, and so is written again."""
        found = {}
        for file in sorted(self._folder.glob("texts-" + "[0-9]" * 5 + ".json")):
            try:
                stored = json.loads(files.read_bytes(file))
                if stored["format"] > FORMAT:
                    raise SpecvizError(f"The texts in {self._folder} are in a newer format; upgrade specviz.")
                found[int(file.stem[-5:])] = shard = Shard.model_validate(stored)
            except (ValueError, KeyError, TypeError, ValidationError):
                if _OPENING.startswith(files.read_bytes(file)[: len(_OPENING)]):
                    continue
                raise SpecvizError(f"{file} was not written by training; move it, or choose another folder.") from None
            if not self._loaded.is_the_model_of(shard.fingerprint):
                raise SpecvizError(f"{self._folder} holds texts by {shard.model}; choose another folder.")
            if shard.material != self._material:
                raise SpecvizError(f"{self._folder} holds texts from other --text; give that, or another folder.")
        return found

    def add(self, index: int, examples: list[Example], layer_ids: LayerIds, seconds: float) -> None:
        self.keep_states(index, examples, layer_ids)
        texts = [
            (
                each.tokens[: each.prompt_length].tolist(),
                each.tokens[each.prompt_length :].tolist(),
                bool(each.is_answer),
            )
            for each in examples
        ]
        loaded = self._loaded
        shard = Shard(
            model=loaded.name, fingerprint=loaded.fingerprint, material=self._material, seconds=seconds, texts=texts
        )
        files.write_text(self._folder / f"texts-{index:05}.json", shard.model_dump_json())

    def keep_states(self, index: int, examples: list[Example], layer_ids: LayerIds) -> None:
        tensors = {
            f"{i}.{field.name}": getattr(own, field.name) for i, own in enumerate(examples) for field in fields(own)
        }
        with files.replacing(self._states_file(index)) as temporary:
            save_file(tensors, temporary, {"taps": json.dumps(layer_ids)})

    def examples(self, index: int, layer_ids: LayerIds) -> list[Example] | None:
        """If the file has just these taps, the tensors are mapped from it, so the data may be larger than memory."""
        try:
            with safe_open(self._states_file(index), "pt") as stored:
                held, names = json.loads(stored.metadata()["taps"]), [field.name for field in fields(Example)]
                columns, count = [held.index(layer_id) for layer_id in layer_ids], len(stored.keys()) // len(names)
                examples = [Example(*(stored.get_tensor(f"{i}.{name}") for name in names)) for i in range(count)]
        except (SafetensorError, OSError, ValueError, KeyError, TypeError):
            return None
        return (
            examples
            if held == list(layer_ids)
            else [replace(own, hidden_states=own.hidden_states[:, columns]) for own in examples]
        )

    def _states_file(self, index: int) -> Path:
        return self._folder / f"states-{index:05}.safetensors"
