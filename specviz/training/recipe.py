"""The choices that a training makes. `specviz train --recipe NAME=VALUE` changes one."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Annotated, Literal

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError

from specviz.backends.base import LAST, LayerIds, Model
from specviz.errors import SpecvizError

_WITH_COMMAS = BeforeValidator(lambda value: list(filter(None, value.split(","))) if isinstance(value, str) else value)
Sixths = Annotated[tuple[Annotated[int, Field(ge=0, le=5)], ...], _WITH_COMMAS]
Kinds = Annotated[tuple[Literal["chat", "short", "stubs", "long"], ...], _WITH_COMMAS]
"""Each is a method of `PromptWriter`."""


class Recipe(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    data_share: float = Field(default=0.58, ge=0, lt=1)
    """Of the time, for writing texts. The default leaves about three epochs."""
    prompts: Kinds = Field(default=("short", "short", "stubs", "long", "short", "short", "short"), min_length=1)
    """The kind of prompt in each batch of texts, over and over."""
    prompts_by: str | None = None
    """A smaller model, to write the prompts that the model then answers."""
    start_from: str | None = None
    """Heads of a model with the same tokenizer. The new head takes their shape and what they have learnt."""

    taps: Sixths = (4,)
    """The states that the head reads beside the last, in sixths of the way up."""
    size: int | None = Field(default=None, ge=16)
    """The head's own width, if that is less than the model's."""
    attention_heads: int = Field(default=6, ge=1, le=64)
    mlp_size: int = Field(default=1024, ge=1, le=65536)
    vocabulary_size: int = Field(default=4096, ge=16)

    rate: float = Field(default=4e-3, gt=0)
    weight_decay: float = Field(default=0.1, ge=0)
    batch_tokens: int = Field(default=1536, ge=1)
    depth: int = Field(default=4, ge=1, le=16)
    """How many drafts deep the loss is unrolled."""
    depth_weight: float = Field(default=0.7, gt=0)
    state_weight: float = Field(default=2.0, ge=0)
    """Of the regression on the model's next state, beside the cross-entropy."""

    def layer_ids_of(self, model: Model) -> LayerIds:
        layers = (model.middle_layer if sixths == 4 else model.num_layers * sixths // 6 for sixths in self.taps)
        return *sorted(set(layers)), LAST

    def changes(self) -> list[str]:
        """What `parse` takes to make this recipe."""
        changed = self.model_dump(exclude_defaults=True).items()
        return [f"{name}={','.join(map(str, value)) if isinstance(value, tuple) else value}" for name, value in changed]


def parse(changes: Sequence[str]) -> Recipe:
    try:
        return Recipe.model_validate(dict(change.partition("=")[::2] for change in changes))
    except ValidationError as error:
        first = error.errors()[0]
        if first["type"] == "extra_forbidden":
            raise SpecvizError(f"A recipe has no {first['loc'][0]}; it has {', '.join(Recipe.model_fields)}.") from None
        raise SpecvizError(f"The recipe's {first['loc'][0]} is wrong ({first['msg'].lower()}); correct it.") from None
