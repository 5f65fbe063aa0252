"""`Engine.hidden_states`: the target model reads a text, and gives the vector that its lm_head reads at each token."""

from collections.abc import Mapping, Set
from itertools import islice
from typing import Any

import numpy as np

from specviz.backends.base import LAST, Model
from specviz.backends.ops import Array
from specviz.decoding.prefill import prefill
from specviz.decoding.runner import Runner
from specviz.decoding.timing import undisturbed
from specviz.drafters.function import as_float32, token_id
from specviz.errors import SpecvizError, shown
from specviz.system import forks


def read(runner: Runner, given: Any) -> Array:
    """[tokens, width] float32, for a user's unchecked token ids. A failed GPU gives way to the CPU."""
    forks.check()
    tokens = _checked(runner, given)
    if not runner.gpu_lost:
        try:
            return _read(runner.model, tokens)
        except RuntimeError as error:
            if not runner.gpu_fault(error):
                raise
        runner.free_memory()
    return _read(runner.on_cpu.model, tokens)


def _read(model: Model, tokens: list[int]) -> Array:
    """This is a run's own prefill, so the vectors are the ones that a drafter is given."""
    with undisturbed():
        steps = prefill(model, model.new_kv_cache(len(tokens)), tokens, (LAST,))
    while True:
        with undisturbed():  # a chunk at a time, so that other threads' runs get their turn
            try:
                next(steps)
            except StopIteration as finished:
                return np.concatenate([as_float32(rows[:, 0]) for _, rows in finished.value.chunks])


def _checked(runner: Runner, given: Any) -> list[int]:
    context, size = runner.model.context, len(runner.model.embedding)
    given = given.tolist() if hasattr(given, "tolist") else given
    if isinstance(given, str | bytes | Mapping | Set) or not hasattr(given, "__iter__"):
        raise SpecvizError(
            f"hidden_states takes a list of token ids, not {shown(given)}; get one from engine.tokenizer.encode(text)."
        )
    values = list(islice(given, context + 1))
    if not values:
        raise SpecvizError("hidden_states was given no token ids; give at least one.")
    if len(values) > context:
        raise SpecvizError(f"The token ids do not fit the {context:,}-token context of {runner.name}; give fewer.")
    tokens = []
    for index, value in enumerate(values):
        if isinstance(value, list | tuple) or getattr(value, "ndim", 0) > 0:
            raise SpecvizError("hidden_states reads one text, not a batch; give a flat list of token ids.")
        if (token := token_id(value, size)) is None:
            raise SpecvizError(f"token_ids[{index}] is {shown(value)}; token ids are whole numbers, 0 to {size - 1}.")
        tokens.append(token)
    return tokens
