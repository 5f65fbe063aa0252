"""Between text and tokens: prompts, and each token's share of the output."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any

from specviz.errors import SpecvizError, first_line
from specviz.inputs.prompt import Messages

_REPLACEMENT = "\ufffd"
_CONTEXT = 12  # tokens; a token's text can depend on those before it
_BYTE = re.compile(r"<0x[0-9A-Fa-f]{2}>")


class Tokenizer:
    def __init__(self, source: Any, eos_ids: Sequence[int]) -> None:
        self.source = source
        self.eos_ids = frozenset(eos_ids)
        self.chats = bool(source.chat_template)
        self._labels: dict[int, str] = {}

    def prompt(
        self,
        given: str | Messages,
        system: str | None = None,
        raw: bool = False,
        template_kwargs: Mapping[str, Any] | None = None,
    ) -> list[int]:
        """A text is one user turn for a chat model, unless it is `raw`, and goes as it is to any other."""
        turns = [{"role": "user", "content": given}] if isinstance(given, str) else given
        turns = [{"role": "system", "content": system}, *turns] if system else turns
        if self.chats and not raw:
            return self.encode(self.in_template(turns, template_kwargs))
        if len(turns) > 1 or template_kwargs:
            raise SpecvizError("This model has no chat template; give it one text, with no system prompt or messages.")
        text, start = turns[0]["content"], self.source.bos_token
        return self.encode(text) if raw and start and text.startswith(start) else list(self.source.encode(text))

    def in_template(self, turns: Messages, template_kwargs: Mapping[str, Any] | None = None) -> str:
        options = {**(template_kwargs or {}), "add_generation_prompt": True, "tokenize": False}
        try:
            return str(self.source.apply_chat_template(turns, **options))
        except Exception as error:  # a template may raise anything
            raise SpecvizError(
                f"The model's chat template refuses these messages ({first_line(error)}); change their roles or order."
            ) from error

    @cached_property
    def template(self) -> list[int]:
        """What the chat template adds to one user turn."""
        return self.prompt("") if self.chats else []

    def looks_templated(self, text: str) -> bool:
        return self.chats and any(mark in text for mark in self._template_marks)

    @cached_property
    def _template_marks(self) -> list[str]:
        """Its special tokens, and what follows a user's turn, which may be plain text such as `[/INST]`."""
        marks = [mark.content for token, mark in self.source.added_tokens_decoder.items() if token in self.template]
        closing = self.in_template([{"role": "user", "content": _REPLACEMENT}]).partition(_REPLACEMENT)[2]
        return [mark.strip() for mark in [*marks, closing] if len(mark.strip()) > 2]

    def agrees_with(self, other: Tokenizer) -> bool:
        """Whether both number their ordinary tokens alike. Either may have tokens that the other lacks."""
        fewer, more = sorted((self.source.get_vocab(), other.source.get_vocab()), key=len)
        added = {*self.source.get_added_vocab(), *other.source.get_added_vocab()}
        return all(more.get(token) == number for token, number in fewer.items() if token not in added)

    def encode(self, text: str) -> list[int]:
        return list(self.source.encode(text, add_special_tokens=False))

    def decode(self, tokens: Sequence[int]) -> str:
        return str(self.source.decode(list(tokens), skip_special_tokens=True, clean_up_tokenization_spaces=False))

    def excerpt(self, tokens: Sequence[int]) -> str:
        """A stretch cut from a text. Part of a character, at either end, reads `…`."""
        return self.decode(tokens).replace(_REPLACEMENT, "…")

    def label(self, token: int) -> str:
        """A token on its own, as a list of candidates shows it. Part of a character reads `…`."""
        if token not in self._labels:
            anchor = self.encode("a")  # some tokenizers drop the leading space of a first token
            spell = self.source.decode
            text = spell([*anchor, token], clean_up_tokenization_spaces=False)[len(spell(anchor)) :]
            self._labels[token] = text.replace(_REPLACEMENT, "…")
        return self._labels[token]


class Detokenizer:
    """Shares a growing text out among its tokens, so that the pieces always add up to `decode` of them all.

    Text is handed out only once no later token can change it. So a character that is split over tokens
    belongs to the last of them. And a byte-fallback tokenizer decodes a run of bytes as one, spoiling all
    of it for one bad byte, so a run that is still open waits for a later call.
    """

    def __init__(self, tokenizer: Tokenizer) -> None:
        self._tokenizer, self._tokens, self._given = tokenizer, list[int](), 0

    def add(self, tokens: Sequence[int], final: bool) -> list[str]:
        decode, first = self._tokenizer.decode, len(self._tokens)
        self._tokens += tokens
        whole = decode(self._tokens)
        settled = whole if final else decode(self._tokens[: self._closed()]).rstrip(_REPLACEMENT)
        pieces = []
        for end in range(first + 1, len(self._tokens) + 1):
            text = settled if end == len(self._tokens) else decode(self._tokens[:end]).rstrip(_REPLACEMENT)
            pieces.append(text[self._given :] if settled.startswith(text) else "")
            self._given += len(pieces[-1])
        if settled == whole and self._closed() == len(self._tokens) and (recent := decode(self._tokens[-_CONTEXT:])):
            self._tokens, self._given = self._tokens[-_CONTEXT:], len(recent)
        return pieces

    def _closed(self) -> int:
        """How many tokens come before the run of bytes at the end. Tokens that `decode` skips do not close a run."""
        source, end = self._tokenizer.source, len(self._tokens)
        for index in reversed(range(end)):
            name = source.convert_ids_to_tokens(self._tokens[index])
            if name and _BYTE.fullmatch(name):
                end = index
            elif name and self._tokenizer.decode([self._tokens[index]] * 2):
                break
        return end
