"""The model's own first layers draft, as a smaller model would."""

from functools import cache

from specviz.backends.base import Model
from specviz.drafters.base import Drafter, DrafterFactory, Unfit
from specviz.drafters.model import ModelDrafter
from specviz.errors import first_line
from specviz.inputs.settings import Settings
from specviz.loading.setup import Setup


class EarlyExit(DrafterFactory):
    name = "early-exit"
    label = "the model’s first layers"
    explanation = (
        "The model’s own first layers guess, skipping the rest; this usually loses unless it was trained for it."
    )
    rank = 50
    has_kv_cache = True

    def __init__(self, setup: Setup) -> None:
        super().__init__(setup)
        self._first_layers = cache(self.model.first_layers)
        self.prepare(Settings())

    def prepare(self, settings: Settings) -> None:
        try:
            self._shallow(settings)
        except Exception as error:  # each architecture fails in its own way
            from specviz.loading import devices  # imports torch, which the page does without

            if devices.is_out_of_memory(error):
                raise
            raise Unfit(
                f"The early-exit drafter cannot run this model's first layers alone ({first_line(error)})."
            ) from error

    def drafter(self, settings: Settings, first_token: int, max_length: int) -> Drafter:
        return ModelDrafter(self._shallow(settings), len(self.model.lm_head), first_token, max_length)

    def _shallow(self, settings: Settings) -> Model:
        return self._first_layers(settings.exit_layer or max(self.model.num_layers // 2, 1))
