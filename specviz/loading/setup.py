"""What a user asks to load, and the models and heads that this comes to. Imports no torch."""

from __future__ import annotations

import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from specviz.backends.base import Model
from specviz.backends.sampling import Sampler
from specviz.inputs.settings import Settings

if TYPE_CHECKING:
    from specviz.loading.tokenizer import Tokenizer

Progress = Callable[[str], None]
"""Is called with the name of each stage of a load."""
Location = str | os.PathLike[str]


@dataclass(frozen=True)
class Spec:
    """What to load: the arguments of `specviz.load`."""

    model: Location | None = None
    device: Any = None
    dtype: Any = None
    heads: Location | None = None
    draft_model: Location | None = None
    backend: str | None = None
    weights: Any = None
    """The transformers model itself, where it had to be put on its device beforehand."""

    def on_cpu(self) -> Spec:
        return replace(self, device="cpu", dtype=None, backend=None, weights=None)


@dataclass(frozen=True)
class LoadedModel:
    name: str
    model: Model
    tokenizer: Tokenizer
    fingerprint: list[float]
    """A few weights from all through the model. Heads recognise their model by them, under any name."""
    notes: tuple[str, ...]
    """What did not go as asked, in words for the user."""
    folder: Path
    """The checkpoint's folder, where a drafter may find layers of its own."""
    new_rules: Callable[[Model, Settings, int], Any] | None = None
    """Makes the `Rules` for one text, if its generation_config.json has any."""

    def sampler(self, settings: Settings, prompt_length: int) -> Sampler:
        """How this model's tokens are chosen under these settings, for one text."""
        rules = self.new_rules(self.model, settings, prompt_length) if self.new_rules else None
        return Sampler(settings, len(self.model.lm_head), rules)

    def is_the_model_of(self, fingerprint: Sequence[float]) -> bool:
        """Whether heads with this fingerprint were trained on this model, in any precision."""
        same_size = len(fingerprint) == len(self.fingerprint)
        return same_size and all(
            abs(a - b) <= 1e-4 + 0.01 * abs(b) for a, b in zip(fingerprint, self.fingerprint, strict=True)
        )


@dataclass(frozen=True)
class Setup:
    """The target model, and whatever was loaded beside it for a drafter to use."""

    target: LoadedModel
    heads: Path | None = None
    draft_model: LoadedModel | None = None
