"""What decoding and training need from a language model, whichever backend computes it.

A backend owns its arrays. Only token ids and a few numbers cross to the host, so nothing above
`backends/` asks which backend it has. Imports no torch.
"""

from __future__ import annotations

import sys
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import takewhile
from typing import TYPE_CHECKING, Any, Protocol

import numpy as np

from specviz.backends import positions
from specviz.backends.ops import Array, Ops, Rows
from specviz.backends.sampling import Offer, Sampler

if TYPE_CHECKING:
    import torch

PROMPT_CHUNK = 96
"""A prompt is read this many tokens at a time, so that a long one can be interrupted."""

MAX_PASS_TOKENS = 48
"""The most tokens that a round verifies: the text's last, and the drafts."""

Branch = tuple[int, ...]
"""Drafted tokens that continue the committed text. The empty branch is the text itself."""

LayerIds = tuple[int, ...]
"""The hidden states that a pass should give. Layer id n is the output of n layers, so 0 is the embedding."""

LAST = -1
"""The layer id of the hidden state that the lm_head reads, which alone has been through the final norm."""

_CACHED_BYTES = 50e6


def shared_length(*texts: Sequence[int]) -> int:
    """How many tokens these all begin with."""
    columns = zip(*texts, strict=False)
    return sum(1 for _ in takewhile(lambda column: len(set(column)) == 1, columns))


class Logits(ABC):
    """[rows, vocabulary], left where the pass made them. Row i follows `text` and then `branches[i]`.

    A choice comes as a function of the row: a CPU works out only the rows that are asked for, and a
    GPU all of them at once.
    """

    @abstractmethod
    def choose(self, sampler: Sampler, text: Sequence[int], branches: Sequence[Branch]) -> Callable[[int], int]:
        """The model's token: its likeliest, or a sample by the noise of the row's position."""

    @abstractmethod
    def rejection_sample(
        self, sampler: Sampler, text: Sequence[int], branches: Sequence[Branch], offers: Sequence[Offer]
    ) -> Callable[[int], int]:
        """The model's token under the rejection rule, given what each row was offered."""

    @abstractmethod
    def chances(
        self, sampler: Sampler, text: Sequence[int], branches: Sequence[Branch], wanted: Sequence[list[int]], count: int
    ) -> list[dict[int, float]]:
        """For display: the probabilities of each row's `count` likeliest tokens, in order, then of its wanted ones.

        A greedy run's are at temperature 1. A row that wants no token may come back empty.
        """

    @abstractmethod
    def top(self, count: int, temperature: float = 1.0) -> tuple[Array, Array]:
        """The likeliest tokens and their probabilities, as [rows, count] each."""

    @abstractmethod
    def on_host(self) -> Array:
        """All the logits, as float32 [rows, vocabulary]. Checks use this, and rounds do not."""


@dataclass(frozen=True)
class Pass:
    """What one forward pass gives."""

    logits: Logits
    hidden_states: Rows
    """[tokens, layer ids, width], or None if no layer was asked for."""

    def hidden_states_at(self, rows: list[int]) -> Rows:
        """The hidden states of these rows, which are in rising order. A chain needs only a slice, which is quick."""
        if self.hidden_states is None:
            return None
        return self.hidden_states[: len(rows)] if rows[-1] < len(rows) else self.hidden_states[rows]


class KVCache(ABC):
    """One text's keys and values.

    Tokens given to `forward` are pending: they may form a tree of guesses. `keep` then commits one
    branch of them and forgets the rest.
    """

    def __init__(self) -> None:
        self.length = 0
        self._parents: list[int] = []

    @property
    def max_advance(self) -> int:
        """How many positions on the next pass may go. Few models have such a limit."""
        return sys.maxsize

    def expect(self, prompt_length: int) -> None:  # noqa: B027
        """Be told the prompt's length before its chunks are read. LongRoPE's frequencies depend on it."""

    def forward(self, tokens: Sequence[int], parents: Sequence[int] | None = None, layer_ids: LayerIds = ()) -> Pass:
        """Run `tokens`. A parent indexes the pending tokens; -1 is the last committed one."""
        return self._forward(tokens, self._add_pending(len(tokens), parents), layer_ids, len(tokens))

    def keep(self, rows: Sequence[int]) -> None:
        """Commit these pending tokens, a parent before its child, and drop the others."""
        self._keep(rows, len(self._parents))
        self.length += len(rows)
        self._parents = []

    def prefill(self, tokens: Sequence[int], layer_ids: LayerIds = (), *, logits: bool = False) -> Pass:
        """Run and commit known text. With `logits`, the pass holds the last token's alone."""
        result = self._forward(tokens, self._add_pending(len(tokens), None), layer_ids, int(logits))
        self.keep(range(len(tokens)))
        return result

    def step(self, token: int) -> Logits:
        """Plain decoding's pass: run one token and commit it."""
        logits = self.forward([token]).logits
        self.keep([0])
        return logits

    def _add_pending(self, count: int, parents: Sequence[int] | None) -> Array:
        """Return the attention mask, [count, pending] booleans: the pending tokens that each new one may see."""
        first = len(self._parents)
        self._parents += range(first - 1, first + count - 1) if parents is None else parents
        attention_mask = np.eye(first + count, dtype=np.bool_)
        for token, parent in enumerate(self._parents):
            if parent >= 0:
                attention_mask[token] |= attention_mask[parent]
        return attention_mask[first:]

    @abstractmethod
    def copy(self, capacity: int) -> KVCache:
        """An independent KV cache of the committed tokens, with room for `capacity` in all."""

    @abstractmethod
    def _forward(self, tokens: Sequence[int], attention_mask: Array, layer_ids: LayerIds, num_logits: int) -> Pass: ...

    @abstractmethod
    def _keep(self, rows: Sequence[int], num_pending: int) -> None: ...


class Batch(Protocol):
    """Many texts that grow a token at a time. Training data is written this way."""

    prompt_hidden_states: list[Rows]
    """For each text, the hidden states of its prompt but for the last token."""

    def step(self, rows: Sequence[int], tokens: Sequence[int]) -> Pass:
        """Feed one token to each of `rows`, starting with the prompts' last tokens.

        A row that is left out once is finished.
        """


class Model(ABC):
    """A causal language model on one backend: the target model, or a draft model."""

    backend: str
    ops: Ops
    device: torch.device
    dtype: torch.dtype
    embedding: torch.Tensor
    lm_head: torch.Tensor
    supports_trees: bool
    """Whether pending tokens may form a tree, and not only a chain."""

    def __init__(self, config: Any, itemsize: int) -> None:
        """`config` is transformers' for the text model, and `itemsize` the bytes of one cached number."""
        self.num_layers: int = config.num_hidden_layers
        self.context = positions.context(config)
        """The most tokens that one text may hold."""
        self.middle_layer: int = getattr(config, "specviz_trunk_layers", self.num_layers * 2 // 3)
        """The layer id that heads read by default. A model that was trained with its heads names its own."""
        layer = config.per_layer_config[0]  # some models' layers differ, and then their cache's size is a guess
        num_heads = getattr(layer, "num_attention_heads", 1)
        self.num_key_heads: int = getattr(layer, "num_key_value_heads", None) or num_heads
        self.head_size: int = getattr(layer, "head_dim", None) or config.hidden_size // num_heads
        self.bytes_per_token = 2 * self.num_layers * self.num_key_heads * self.head_size * itemsize
        """What one cached token takes."""

    @property
    @abstractmethod
    def layer_bytes(self) -> int:
        """The bytes of weights that a token's pass reads in one layer, or their mean where the layers differ."""

    @property
    def waits_for_memory(self) -> bool:
        """Whether its weights are too large to stay in a CPU's cache from one pass to the next."""
        return self.layer_bytes * self.num_layers > _CACHED_BYTES

    @property
    def lm_head_bytes(self) -> int:
        """The bytes of the lm_head, as a pass reads it."""
        return self.lm_head.nbytes

    @property
    def kv_bytes_per_token(self) -> int:
        """The bytes of keys and values that each token adds. A recurrent layer adds none."""
        return self.bytes_per_token

    @abstractmethod
    def new_kv_cache(self, capacity: int) -> KVCache:
        """An empty KV cache with room for `capacity` tokens, pending ones included."""

    @abstractmethod
    def new_batch(self, prompts: Sequence[Sequence[int]], max_new_tokens: int, layer_ids: LayerIds) -> Batch:
        """Read all but the last token of each prompt."""

    @abstractmethod
    def first_layers(self, count: int) -> Model:
        """The same weights, leaving for the output after `count` layers."""

    def quantized(self, *, drafting: bool) -> Model:
        """A cheaper model with nearly the same output, if the backend has one: to draft, or to write in batches."""
        return self

    def cache_bytes(self, capacity: int) -> int:
        return self.ops.room_for(capacity) * self.bytes_per_token

    def now(self) -> float:
        """The clock that both sides are timed by, in seconds. It waits for the device to finish its work."""
        return time.perf_counter()
