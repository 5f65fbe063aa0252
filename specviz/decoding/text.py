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
        self._tokenizer = tokenizer
        self.stops = {stop: tokenizer.split_at_special(stop) for stop in (*settings.stop, *tokenizer.stop_strings)}
        """Each stop string, with its stretches around any special tokens, which the written text leaves out."""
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
    def num_remaining(self) -> int:
        """How many more tokens may be committed."""
        return self.max_length - len(self.tokens)

    def append(self, token: int) -> None:
        self.tokens.append(token)
        if token in self._tokenizer.eos_ids:
            self.finish_reason = "eos"
        elif self.stops and self._stop_at(self._tokenizer.decode(self.new_tokens)) is not None:
            self.finish_reason = "stop"
        elif self.num_remaining <= 0:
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
        """As much of the text's last piece as cannot be part of a stop string. At the end, `written` has the rest."""
        if self.finish_reason:
            return ""
        stops = [*self.stops, *map("".join, self.stops.values())]
        for start in range(len(piece)):
            if any(stop.startswith(piece[start:]) for stop in stops):
                return piece[:start]
        return piece

    def _stop_at(self, text: str) -> int | None:
        """Where the first stop string begins in `text`, which is the new tokens' own."""
        tokenizer, tokens, starts = self._tokenizer, self.new_tokens, []
        for stop, (lead, *after_specials) in self.stops.items():
            if stop in text:
                starts.append(text.index(stop))
            elif after_specials and stop in tokenizer.decode(tokens, keep_special=True):
                # The text ends once a stop is whole, so the stop's special tokens are the text's last.
                specials = [index for index, token in enumerate(tokens) if token in tokenizer.special_tokens]
                first = min(specials[-len(after_specials) :], default=len(tokens))
                starts.append(len(tokenizer.decode(tokens[:first]).removesuffix(lead)))
        return min(starts, default=None)
