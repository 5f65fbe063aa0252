"""The committed text of a run, and whether it has ended."""

from __future__ import annotations

import copy
from collections.abc import Sequence

from specviz.backends.base import MAX_PASS_TOKENS
from specviz.inputs.settings import Settings
from specviz.loading.tokenizer import Tokenizer
from specviz.traces.trace import FinishReason


class Text:
    def __init__(self, prompt: Sequence[int], tokenizer: Tokenizer, settings: Settings, context: int) -> None:
        self.prompt, self.tokens = list(prompt), list(prompt)
        self.finish_reason: FinishReason | None = None
        self._tokenizer, self._stop = tokenizer, settings.stop
        self._budget_end, self._context = len(prompt) + settings.max_new_tokens, context

    @property
    def new_tokens(self) -> list[int]:
        return self.tokens[len(self.prompt) :]

    @property
    def max_length(self) -> int:
        return min(self._budget_end, self._context)

    @property
    def capacity(self) -> int:
        """What a KV cache for it must hold: the whole text, and a round's drafts beyond that."""
        return self.max_length + MAX_PASS_TOKENS

    @property
    def room(self) -> int:
        """How many more tokens may be committed."""
        return self.max_length - len(self.tokens)

    def append(self, token: int) -> None:
        self.tokens.append(token)
        if token in self._tokenizer.eos_ids:
            self.finish_reason = "eos"
        elif self._stop and self._stop_at(self._tokenizer.decode(self.new_tokens)) is not None:
            self.finish_reason = "stop"
        elif self.room <= 0:
            self.finish_reason = "length" if len(self.tokens) >= self._budget_end else "context"

    def copy(self) -> Text:
        other = copy.copy(self)
        other.tokens = list(self.tokens)
        return other

    def written(self) -> str:
        """The new text, up to the first stop string."""
        text = self._tokenizer.decode(self.new_tokens)
        return text[: self._stop_at(text)]

    def before_any_stop(self, piece: str) -> str:
        """As much of a piece of text as cannot be part of a stop string, whatever comes next."""
        for start in range(len(piece)):
            if any(stop.startswith(piece[start : start + len(stop)]) for stop in self._stop):
                return piece[:start]
        return piece

    def _stop_at(self, text: str) -> int | None:
        return min((text.index(stop) for stop in self._stop if stop in text), default=None)
