"""The choices that a training makes. `specviz train --recipe NAME=VALUE` changes one; docs/training.md has each."""

from collections.abc import Sequence
from typing import Annotated, Literal

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError

from specviz.backends.base import LAST, LayerIds, Model
from specviz.errors import SpecvizError

_WITH_COMMAS = BeforeValidator(lambda value: list(filter(None, value.split(","))) if isinstance(value, str) else value)
Sixths = Annotated[tuple[Annotated[int, Field(ge=0, le=5)], ...], _WITH_COMMAS]
Kinds = Annotated[tuple[Literal["chat", "free", "short", "stubs", "long"], ...], _WITH_COMMAS]
"""The kinds of training prompt. Each is a method of `PromptWriter`."""
_GPU_DEFAULTS = (
    "prompts=chat,short,free,long,short,chat,free,stubs,short,chat,free,long,short answer_tokens=160 sampled_share=0.3 "
    "taps=2,4 mlp_size=1536 vocabulary_size=8192 basis_rate=2 warmup_steps=30 batch_tokens=14000 depth_weight=0.8 "
    "state_weight=0"
)


class Recipe(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    data_share: float = Field(default=0.58, ge=0, lt=1)
    prompts: Kinds = Field(default=("short", "short", "stubs", "long", "short", "short", "short"), min_length=1)
    prompts_by: str | None = None
    answer_tokens: int = Field(default=144, ge=2)
    sampled_share: float = Field(default=0.2, ge=0, le=1)
    first_texts: str | None = None
    first_share: float = Field(default=0.45, ge=0, le=1)
    start_from: str | None = None
    taps: Sixths = (4,)
    size: int | None = Field(default=None, ge=16)
    attention_heads: int = Field(default=6, ge=1, le=64)
    mlp_size: int = Field(default=1024, ge=1, le=65536)
    vocabulary_size: int = Field(default=4096, ge=16)
    rate: float = Field(default=4e-3, gt=0)
    basis_rate: float = Field(default=0, ge=0)
    warmup_steps: int = Field(default=10, ge=1)
    weight_decay: float = Field(default=0.1, ge=0)
    batch_tokens: int = Field(default=1536, ge=1)
    depth: int = Field(default=4, ge=1, le=16)
    depth_weight: float = Field(default=0.7, gt=0)
    state_weight: float = Field(default=2.0, ge=0)

    def for_gpu(self) -> "Recipe":
        """This recipe, with a GPU's defaults wherever it gives no value."""
        by_name = {change.partition("=")[0]: change for change in [*_GPU_DEFAULTS.split(), *self.changes()]}
        return parse(list(by_name.values()))

    def layer_ids_of(self, model: Model) -> LayerIds:
        """The layers of the target model whose hidden states the head reads."""
        layers = (model.middle_layer if sixths == 4 else model.num_layers * sixths // 6 for sixths in self.taps)
        return *sorted(set(layers)), LAST

    def changes(self) -> list[str]:
        """What `parse` takes to make this recipe."""
        given = self.model_dump(exclude_unset=True, exclude_none=True).items()
        return [f"{name}={','.join(map(str, value)) if isinstance(value, tuple) else value}" for name, value in given]


def parse(changes: Sequence[str]) -> Recipe:
    values = dict[str, str]()
    for name, _, value in (change.partition("=") for change in changes):
        if values.setdefault(name, value) != value:
            raise SpecvizError(f"The recipe's {name} is both {values[name]} and {value}; give it once.")
    try:
        return Recipe.model_validate(values)
    except ValidationError as error:
        first = error.errors()[0]
        if first["type"] == "extra_forbidden":
            raise SpecvizError(f"A recipe has no {first['loc'][0]}; it has {', '.join(Recipe.model_fields)}.") from None
        raise SpecvizError(f"The recipe's {first['loc'][0]} is wrong ({first['msg'].lower()}); correct it.") from None
