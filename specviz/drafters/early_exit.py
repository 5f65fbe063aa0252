"""The model's own first layers draft, as a smaller model would."""

from __future__ import annotations

from functools import cache

from specviz.drafters.base import Kind, Parts
from specviz.drafters.model import ModelDrafter
from specviz.models.base import Model
from specviz.settings import Settings


class EarlyExit(Kind):
    name = "early-exit"
    label = "the model’s first layers"
    explanation = (
        "The model’s own first layers guess, skipping the rest; this usually loses unless it was trained for it."
    )
    rank = 50
    has_cache = True

    def __init__(self, parts: Parts) -> None:
        super().__init__(parts)
        self._first_layers = cache(self.model.first_layers)

    def prepare(self, settings: Settings) -> None:
        self._shallow(settings)

    def drafter(self, settings: Settings, first_token: int, max_length: int) -> ModelDrafter:
        return ModelDrafter(self._shallow(settings), len(self.model.unembedding), first_token, max_length)

    def _shallow(self, settings: Settings) -> Model:
        return self._first_layers(settings.exit_layer or max(self.model.num_layers // 2, 1))
