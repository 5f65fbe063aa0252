"""The prefill: the target model reads the prompt into its KV cache. Recent ones are kept, to make a restart quick."""

from __future__ import annotations

import copy
from collections import OrderedDict
from collections.abc import Generator, Hashable
from dataclasses import dataclass, replace

from specviz.backends.base import PROMPT_CHUNK, KVCache, LayerIds, Logits, Model
from specviz.backends.ops import Rows
from specviz.drafters.base import Observer


@dataclass(frozen=True)
class Prefix:
    """The result of a prefill: the KV cache of a text, its hidden states, and the logits that follow it."""

    kv_cache: KVCache
    chunks: list[tuple[int, Rows]]
    """How many tokens each pass read, and their hidden states: [tokens, layers, width], or None."""
    layer_ids: LayerIds
    logits: Logits
    """The logits for the token after the text, [1, vocabulary]."""
    seconds: float

    def show_to(self, drafter: Observer, tokens: list[int], model: Model) -> Generator[None, None, float]:
        """The drafter's own prefill: it observes the text a chunk at a time. Return the seconds that it took.

        `tokens` are the text that the target model has read, and the token after it.
        """
        columns, start, seconds = [self.layer_ids.index(layer_id) for layer_id in drafter.layer_ids], 1, 0.0
        for count, hidden_states in self.chunks:
            yield
            started = model.now()
            drafter.observe(hidden_states[:, columns] if columns else None, tokens[start : start + count])
            seconds += model.now() - started
            start += count
        return seconds


def prefill(model: Model, kv_cache: KVCache, tokens: list[int], layer_ids: LayerIds) -> Generator[None, None, Prefix]:
    """Read `tokens` in chunks, and yield before each so that other runs get their turn."""
    chunks, seconds = [], 0.0
    if not kv_cache.length:
        kv_cache.expect(len(tokens))
    while tokens:
        yield
        started, size = model.now(), min(PROMPT_CHUNK, kv_cache.max_advance)
        chunk, tokens = tokens[:size], tokens[size:]
        result = kv_cache.prefill(chunk, layer_ids, logits=not tokens)
        chunks.append((len(chunk), result.hidden_states))
        seconds += model.now() - started
    return Prefix(kv_cache, chunks, layer_ids, result.logits, seconds)


class PrefixCache:
    """The latest prompts' prefills, up to `max_bytes` of KV cache."""

    def __init__(self, max_bytes: float) -> None:
        self._max_bytes = max_bytes
        self._owner: Hashable = None
        self._entries: OrderedDict[tuple[Model, Hashable, LayerIds, tuple[int, ...]], Prefix] = OrderedDict()

    def of(self, owner: Hashable) -> PrefixCache:
        """Return one visitor's own part of the cache. A hit on another's prompt would reveal that it had been sent."""
        own = copy.copy(self)
        own._owner = owner
        return own

    def get(self, model: Model, prompt: list[int], layer_ids: LayerIds, capacity: int) -> Prefix | None:
        """The prompt in a KV cache of the caller's own, if it has been kept with these layers' hidden states."""
        key = (model, self._owner, layer_ids, tuple(prompt))
        if key not in self._entries:
            return None
        self._entries.move_to_end(key)
        return replace(self._entries[key], kv_cache=self._entries[key].kv_cache.copy(capacity))

    def put(self, model: Model, prompt: list[int], prefix: Prefix) -> None:
        if model.cache_bytes(len(prompt)) > self._max_bytes:
            return
        key = (model, self._owner, prefix.layer_ids, tuple(prompt))
        self._entries[key] = replace(prefix, kv_cache=prefix.kv_cache.copy(len(prompt)))
        while sum(each.cache_bytes(len(tokens)) for each, *_, tokens in self._entries) > self._max_bytes:
            self._entries.popitem(last=False)

    def clear(self) -> None:
        self._entries.clear()
