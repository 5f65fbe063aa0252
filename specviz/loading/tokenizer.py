"""Between text and tokens: prompts, and each token's share of the output."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any

from transformers.convert_slow_tokenizer import bytes_to_unicode

from specviz.errors import SpecvizError, shown
from specviz.inputs.prompt import Messages
from specviz.loading import chat_template

_REPLACEMENT = "\ufffd"
_CONTEXT = 12  # tokens; a token's text can depend on those before it
_BYTE = re.compile(r"<0x[0-9A-Fa-f]{2}>")
_BYTE_OF_LETTER = {letter: byte for byte, letter in bytes_to_unicode().items()}  # in a byte-level vocabulary
_SHOWN_BYTES = "‹{}›"  # noqa: RUF001
_STRAY_BYTES = re.compile("[\udc80-\udcff]+")  # as `surrogateescape` keeps them


class Tokenizer:
    def __init__(self, source: Any, eos_ids: Sequence[int], stop_strings: str | Sequence[str] | None = None) -> None:
        """`eos_ids` and `stop_strings` are what the checkpoint says ends a text."""
        self.source, self.eos_ids = source, frozenset(eos_ids)
        self.stop_strings = tuple(filter(None, [stop_strings] if isinstance(stop_strings, str) else stop_strings or ()))
        self.special_tokens = {
            token: each.content for token, each in source.added_tokens_decoder.items() if each.special
        }
        """The tokens that `decode` leaves out, by id."""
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
            chat_template.check(self.source, turns, template_kwargs or {})
            return list(chat_template.apply(self.source, turns, template_kwargs or {}, tokenize=True))
        if unused := [*(template_kwargs or ()), *sorted(turns[0].keys() - {"role", "content"})]:
            raise SpecvizError(f"This model has no chat template to read {shown(unused[0])}; leave that out.")
        if len(turns) > 1:
            raise SpecvizError("This model has no chat template; give it one text, with no system prompt or messages.")
        text, start = turns[0]["content"], self.source.bos_token
        return self.encode(text) if raw and start and text.startswith(start) else list(self.source.encode(text))

    def in_template(self, turns: Messages) -> str:
        return str(chat_template.apply(self.source, turns, {}))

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

    def decode(self, tokens: Sequence[int], keep_special: bool = False) -> str:
        options = {"skip_special_tokens": not keep_special, "clean_up_tokenization_spaces": False}
        return str(self.source.decode(list(tokens), **options))

    def split_at_special(self, text: str) -> list[str]:
        """The stretches of a text before, between and after its special tokens."""
        marks = [re.escape(self.special_tokens[token]) for token in self.encode(text) if token in self.special_tokens]
        return re.split("|".join(sorted(marks, key=len, reverse=True)), text) if marks else [text]

    def excerpt(self, tokens: Sequence[int]) -> str:
        """A stretch cut from a text. Part of a character, at either end, reads `…`."""
        return self.decode(tokens).replace(_REPLACEMENT, "…")

    def label(self, token: int) -> str:
        """A token on its own, as a list of candidates shows it. Part of a character reads as its bytes."""
        if token not in self._labels:
            anchor = self.encode("a")  # some tokenizers drop the leading space of a first token
            text = self.decode([*anchor, token], keep_special=True)[len(self.decode(anchor, keep_special=True)) :]
            self._labels[token] = (
                _with_bytes(self.source.convert_ids_to_tokens(token)) if _REPLACEMENT in text else text
            )
        return self._labels[token]


def _with_bytes(name: str) -> str:
    """Spell a token of a byte-fallback or a byte-level vocabulary, with the bytes that make no whole character."""
    if _BYTE.fullmatch(name):
        return _SHOWN_BYTES.format(name[3:5].upper())
    if not _BYTE_OF_LETTER.keys() >= set(name):  # the replacement character itself
        return name
    text = bytes(_BYTE_OF_LETTER[letter] for letter in name).decode(errors="surrogateescape")
    return _STRAY_BYTES.sub(
        lambda run: _SHOWN_BYTES.format(run[0].encode(errors="surrogateescape").hex(" ").upper()), text
    )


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
