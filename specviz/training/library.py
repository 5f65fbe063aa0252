"""A folder of texts that one model has written, which later trainings can use again.

Each shard is `texts-N.json`, with the token ids. A CPU keeps the model's outputs beside it, in `states-N.safetensors`.
That is only a cache: where it is missing, damaged or from other layers, the model reads the texts again.
"""

import json
from collections.abc import Sequence
from pathlib import Path

import torch
from pydantic import BaseModel
from safetensors import SafetensorError, safe_open
from safetensors.torch import save_file

from specviz.backends.base import LayerIds
from specviz.errors import SpecvizError
from specviz.loading.setup import LoadedModel
from specviz.system import files
from specviz.training.data import Example, Text, load

FORMAT = 1
TEXTS, STATES = "texts-" + "[0-9]" * 5 + ".json", "states-" + "[0-9]" * 5 + ".safetensors"
_OPENING = b'{"format":'
_STORED = {"tokens": "tokens", "states": "hidden_states", "top_ids": "top_ids", "top_logits": "top_logits"}


class Shard(BaseModel):
    format: int = FORMAT
    model: str
    fingerprint: list[float]
    material: str | None  # a digest of the user's own text, if the prompts came from any
    seconds: float  # what writing it added to the training's time
    texts: list[tuple[list[int], list[int], bool]]  # a prompt, what the model wrote, and whether that is an answer

    def as_texts(self) -> list[Text]:
        return [Text(torch.tensor(prompt + rest), len(prompt), is_answer) for prompt, rest, is_answer in self.texts]


def shards_in(folder: Path) -> dict[int, Shard]:
    """The folder's shards by index. One that is damaged is left out, and so is written again."""
    found = {}
    for file in sorted(folder.glob(TEXTS)):
        content = files.read_bytes(file)
        try:
            stored = json.loads(content)
            if stored["format"] > FORMAT:
                raise SpecvizError(f"The texts in {folder} are in a newer format; upgrade specviz.")
            found[int(file.stem.removeprefix("texts-"))] = Shard.model_validate(stored)
        except (ValueError, KeyError, TypeError):
            if not _OPENING.startswith(content[: len(_OPENING)]):
                raise SpecvizError(f"{file} was not written by training; move it, or choose another folder.") from None
    return found


def borrow(folder: Path, loaded: LoadedModel) -> list[Text]:
    """The texts that another model has kept, without those that are held out or too long for this one."""
    shards = shards_in(folder.expanduser()).values()
    texts = [text for shard in shards for text in shard.as_texts() if len(text.tokens) <= loaded.model.context]
    if not texts:
        raise SpecvizError(f"{folder} holds no texts that fit; set first_texts to a folder made by --keep-texts.")
    for author in {shard.model for shard in shards}:
        if load(author, loaded.model.device).tokenizer.source.get_vocab() != loaded.tokenizer.source.get_vocab():
            raise SpecvizError(f"{folder} holds texts by {author}; first_texts needs a model with the same tokenizer.")
    return [text for text in texts if not text.held_out]


class Library:
    def __init__(self, folder: Path, loaded: LoadedModel, material: str | None) -> None:
        self._folder, self._loaded, self._material = folder, loaded, material
        try:
            folder.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise SpecvizError(f"Cannot keep texts in {folder} ({error.strerror}); choose another folder.") from error

    def shards(self) -> dict[int, Shard]:
        shards = shards_in(self._folder)
        for shard in shards.values():
            if not self._loaded.is_the_model_of(shard.fingerprint):
                raise SpecvizError(f"{self._folder} holds texts by {shard.model}; choose another folder.")
            if shard.material != self._material:
                raise SpecvizError(f"{self._folder} holds texts from other --text; give that, or another folder.")
        return shards

    def add(self, index: int, texts: Sequence[Text], layer_ids: LayerIds, seconds: float) -> None:
        if examples := [text for text in texts if isinstance(text, Example)]:
            self.keep_states(index, examples, layer_ids)
        parts = [(text.tokens[: text.prompt_length].tolist(), text.answer.tolist(), text.is_answer) for text in texts]
        name, fingerprint = self._loaded.name, self._loaded.fingerprint
        shard = Shard(model=name, fingerprint=fingerprint, material=self._material, seconds=seconds, texts=parts)
        files.write_text(self._folder / f"texts-{index:05}.json", shard.model_dump_json())

    def keep_states(self, index: int, examples: Sequence[Example], layer_ids: LayerIds) -> None:
        tensors = {f"{i}.{key}": getattr(own, name) for i, own in enumerate(examples) for key, name in _STORED.items()}
        with files.replacing(self._folder / f"states-{index:05}.safetensors") as temporary:
            save_file(tensors, temporary, {"taps": json.dumps(layer_ids)})

    def examples(self, index: int, texts: Sequence[Text], layer_ids: LayerIds) -> list[Example]:
        """The cached examples, or none. A file of just these layers is mapped, so it may be larger than memory."""
        examples = []
        try:
            with safe_open(self._folder / f"states-{index:05}.safetensors", "pt") as stored:
                cached_ids = json.loads(stored.metadata()["taps"])
                columns = slice(None) if cached_ids == list(layer_ids) else list(map(cached_ids.index, layer_ids))
                for i, text in enumerate(texts):
                    tokens, hidden_states, *top = (stored.get_tensor(f"{i}.{key}") for key in _STORED)
                    if not torch.equal(tokens, text.tokens):
                        return []
                    examples.append(
                        Example(tokens, text.prompt_length, text.is_answer, hidden_states[:, columns], *top)
                    )
        except (SafetensorError, OSError, ValueError, KeyError, TypeError):
            return []
        return examples
