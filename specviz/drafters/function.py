"""A user's own function drafts: `function(token_ids, count)` gives up to `count` guesses.

A function that names a `hidden_state` parameter is also given the vector from which the model chose `token_ids[-1]`.
"""

import inspect
import math
import runpy
import sys
import traceback
from collections.abc import Callable, Iterable, Sequence
from contextlib import redirect_stdout
from functools import cache
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np

from specviz.backends.base import LAST, Branch, LayerIds
from specviz.backends.ops import Array, Rows
from specviz.drafters.base import Drafter, DrafterFactory, Guess
from specviz.errors import SpecvizError, first_line, shown
from specviz.inputs.settings import MAX_DRAFT_LENGTH, Settings
from specviz.loading.setup import Setup

Function = Callable[..., Iterable[int]]


def name_of(function: Function) -> str:
    name = getattr(function, "__name__", None)
    return name if isinstance(name, str) and name.isidentifier() else "custom"


def token_id(value: Any, vocabulary_size: int) -> int | None:
    """A user's value as a token id, or None if it is not one. NumPy's and torch's whole numbers count."""
    number = value.item() if hasattr(value, "item") and math.prod(value.shape) == 1 else value
    is_whole = isinstance(number, int) and not isinstance(number, bool)
    return int(number) if is_whole and 0 <= number < vocabulary_size else None


def as_float32(rows: Rows) -> Array:
    """Any backend's array, in any precision, as a NumPy array that the user may keep and change."""
    import torch  # not at the top, since `--help` and `export` read this file and need no torch

    return torch.as_tensor(rows).to("cpu", torch.float32).numpy().copy()


def _hidden_state_parameter(function: Function) -> inspect.Parameter | None:
    """The function's parameter of that name, if it has one. A torch module's parameters are its `forward`'s."""
    try:
        signature = inspect.signature(getattr(function, "forward", function))
    except ValueError:  # some compiled functions state no signature
        return None
    return signature.parameters.get("hidden_state")


def names_a_file(drafter: str) -> bool:
    return ":" in drafter or drafter.endswith(".py")


@cache
def from_file(place: str) -> Function:
    """`FILE.py:NAME`. This runs the file, so the place must come from the command line and from nowhere else."""
    file, _, name = place.rpartition(":")
    if not (file and name.isidentifier()):
        raise SpecvizError(f"{place} names no function; write it as FILE.py:NAME.")
    path = Path(file).expanduser()
    if not path.is_file():
        raise SpecvizError(f"There is no file {file}; check the path in {place}.")
    sys.path.append(str(path.resolve().parent))  # like any script, it may import its neighbours
    try:
        with redirect_stdout(sys.stderr):  # stdout is for the command's result
            function = runpy.run_path(str(path), run_name="specviz_drafter").get(name)
    except (Exception, SystemExit) as error:
        raise SpecvizError(f"Cannot run {file} ({_cause(error)}); correct the file.") from error
    if not callable(function):
        raise SpecvizError(f"{file} has no function named {name}; check the name.")
    return function


def _cause(error: BaseException) -> str:
    """Describe the error with its line in the user's file, since the command line and the page show no traceback."""
    frames = [frame for frame in traceback.extract_tb(error.__traceback__)[1:] if "runpy" not in frame.filename]
    lines = [frame.lineno for frame in frames if frame.filename == frames[0].filename]
    where = f" on line {lines[-1]}" if lines else ""
    return f"{type(error).__name__}{where}" + (f": {first_line(error)}" if str(error).strip() else "")


class UsersFunction(DrafterFactory):
    """The factory for a user's own function. It has no rank, so the catalogue leaves it out."""

    explanation = "The user’s own function reads the text so far, and guesses what follows."
    typical_cost = 0.05
    at_once = True
    guesses_to_judge = 32  # a head that was trained for a minute is wrong more often than not
    timed_at_load = False  # it is called only on the user's own text

    def __init__(self, setup: Setup, function: Function) -> None:
        super().__init__(setup)
        self.name = self.label = name_of(function)
        self._function, self._parameter = function, _hidden_state_parameter(function)
        self.layer_ids = (LAST,) if self._parameter else ()

    def drafter(self, settings: Settings, first_token: int, max_length: int) -> Drafter:
        most = MAX_DRAFT_LENGTH if settings.draft_length == "auto" else settings.draft_length

        def call(text: list[int], hidden_state: Array | None) -> list[int]:
            return self._call(text, min(most, max_length - len(text) - 1), hidden_state)

        return FunctionDrafter(call, first_token, self.layer_ids)

    def _call(self, text: list[int], count: int, hidden_state: Array | None) -> list[int]:
        returned: Any
        try:
            if self._parameter is None:
                returned = self._function(list(text), count)
            elif self._parameter.kind is inspect.Parameter.POSITIONAL_ONLY:
                returned = self._function(list(text), count, hidden_state)
            else:
                returned = self._function(list(text), count, hidden_state=hidden_state)
            returned = returned.tolist() if hasattr(returned, "tolist") else returned
            is_list = isinstance(returned, Iterable) and not isinstance(returned, str | bytes)
            guesses = list(islice(returned, count)) if is_list else None
        except (Exception, SystemExit) as error:
            raise SpecvizError(f"The drafter {self.name} failed ({_cause(error)}); correct the function.") from error
        if guesses is None:
            raise SpecvizError(
                f"The drafter {self.name} returned {shown(returned)}; return a list of token ids, or []."
            )
        return [self._token(guess) for guess in guesses]

    def _token(self, guess: Any) -> int:
        size = len(self.model.lm_head)
        if (token := token_id(guess, size)) is not None:
            return token
        raise SpecvizError(
            f"The drafter {self.name} guessed {shown(guess)}; token ids are whole numbers, 0 to {size - 1}."
        )


class FunctionDrafter:
    """A function states no chances, so `auto` is told how often its first guesses, and its later ones, were right."""

    def __init__(
        self, call: Callable[[list[int], Array | None], list[int]], first_token: int, layer_ids: LayerIds
    ) -> None:
        self._call, self._text, self.layer_ids = call, [first_token], layer_ids
        self._hidden_state: Array | None = None
        """[width]: the vector from which the model chose the text's last token, if the function wants it."""
        self._guesses: list[int] | None = None
        self._right, self._tried = [1.0, 1.0], [2.0, 2.0]

    def observe(self, hidden_states: Rows, tokens: Sequence[int]) -> None:
        for depth, (guess, token) in enumerate(zip(self._guesses or (), tokens, strict=False)):
            self._tried[depth > 0] += 1
            self._right[depth > 0] += guess == token
            if guess != token:
                break
        self._text, self._guesses = [*self._text, *tokens], None
        if self.layer_ids:
            self._hidden_state = as_float32(hidden_states[len(tokens) - 1, 0])

    def guess(self, branches: Sequence[Branch]) -> list[Guess | None]:
        if self._guesses is None:
            self._guesses = self._call(self._text, self._hidden_state)
        depth = len(branches[0])
        if depth >= len(self._guesses):
            return [None] * len(branches)
        chance = self._right[depth > 0] / self._tried[depth > 0]
        return [Guess(np.array(self._guesses[depth : depth + 1]), np.array([chance]))] * len(branches)
