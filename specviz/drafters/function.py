"""A user's own function drafts: `function(token_ids, count)` gives up to `count` guesses."""

import operator
import runpy
import sys
import traceback
from collections.abc import Callable, Iterable, Sequence
from contextlib import redirect_stdout, suppress
from functools import cache
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np

from specviz.backends.base import Branch
from specviz.backends.ops import Rows
from specviz.drafters.base import Drafter, DrafterFactory, Guess
from specviz.errors import SpecvizError, first_line, shown
from specviz.inputs.settings import MAX_DRAFT_LENGTH, Settings
from specviz.loading.setup import Setup

Function = Callable[[list[int], int], Iterable[int]]


def name_of(function: Function) -> str:
    name = getattr(function, "__name__", None)
    return name if isinstance(name, str) and name.isidentifier() else "custom"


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
    timed_at_load = False  # it is called only on the user's own text

    def __init__(self, setup: Setup, function: Function) -> None:
        super().__init__(setup)
        self.name = self.label = name_of(function)
        self._function = function

    def drafter(self, settings: Settings, first_token: int, max_length: int) -> Drafter:
        most = MAX_DRAFT_LENGTH if settings.draft_length == "auto" else settings.draft_length
        return FunctionDrafter(lambda text: self._call(text, min(most, max_length - len(text) - 1)), first_token)

    def _call(self, text: list[int], count: int) -> list[int]:
        try:
            returned: Any = self._function(list(text), count)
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
        with suppress(TypeError):  # `index` takes NumPy's and torch's whole numbers too
            if not isinstance(guess, bool) and 0 <= (token := operator.index(guess)) < size:
                return token
        raise SpecvizError(
            f"The drafter {self.name} guessed {shown(guess)}; token ids are whole numbers, 0 to {size - 1}."
        )


class FunctionDrafter:
    """A function states no chances, so `auto` is told how often its first guesses, and its later ones, were right."""

    layer_ids = ()

    def __init__(self, call: Callable[[list[int]], list[int]], first_token: int) -> None:
        self._call, self._text = call, [first_token]
        self._guesses: list[int] | None = None
        self._right, self._tried = [1.0, 1.0], [2.0, 2.0]

    def observe(self, hidden_states: Rows, tokens: Sequence[int]) -> None:
        for depth, (guess, token) in enumerate(zip(self._guesses or (), tokens, strict=False)):
            self._tried[depth > 0] += 1
            self._right[depth > 0] += guess == token
            if guess != token:
                break
        self._text, self._guesses = [*self._text, *tokens], None

    def guess(self, branches: Sequence[Branch]) -> list[Guess | None]:
        if self._guesses is None:
            self._guesses = self._call(self._text)
        depth = len(branches[0])
        if depth >= len(self._guesses):
            return [None] * len(branches)
        chance = self._right[depth > 0] / self._tried[depth > 0]
        return [Guess(np.array(self._guesses[depth : depth + 1]), np.array([chance]))] * len(branches)
