"""Checks made at load, so that a model is refused or rerouted instead of being silently wrong."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch

from specviz.backends.base import Batch, KVCache, Model
from specviz.backends.ops import Array


def tolerance(dtype: torch.dtype) -> float:
    """How far two ways of computing the same logits may differ, as a share of the largest."""
    return 1e-3 if dtype == torch.float32 else 0.15


def _agree(ours: Array, theirs: Array, dtype: torch.dtype) -> bool:
    return bool(np.abs(ours - theirs).max() <= tolerance(dtype) * np.abs(theirs).max())


def _probe_tokens(vocabulary_size: int) -> list[int]:
    return [(17 + 37 * i) % min(vocabulary_size, 1000) for i in range(9)]


def _probe(model: Model) -> tuple[list[int], KVCache]:
    tokens, kv_cache = _probe_tokens(len(model.lm_head)), model.new_kv_cache(16)
    kv_cache.expect(len(tokens))
    return tokens, kv_cache


@torch.no_grad()
def reference_logits(source: Any, tokens: list[int]) -> Array:
    """transformers' logits, with no cache and nothing of ours involved."""
    return source(torch.tensor([tokens], device=source.device), use_cache=False).logits[0].float().cpu().numpy()


def expected_logits(source: Any) -> Array:
    """What the checks below compare with: transformers' logits for the tokens that they feed."""
    return reference_logits(source, _probe_tokens(len(source.get_output_embeddings().weight)))


def require_agreement(model: Model, expected: Array) -> None:
    if not all(check(model, expected) for check in (chain_works, tree_works, _replays_work)):
        raise ArithmeticError("its results differ from transformers'")


def _replays_work(model: Model, expected: Array) -> bool:
    """Whether passes of one size are right at several positions, where a GPU replays one graph for them all."""
    tokens, kv_cache = _probe(model)
    ours = [kv_cache.prefill([token], logits=True).logits.on_host() for token in tokens]
    return _agree(np.concatenate(ours), expected, model.dtype)


def chain_works(model: Model, expected: Array) -> bool:
    """Text read in pieces, several drafts in one pass, a rollback and a further pass give transformers' own logits."""
    tokens, kv_cache = _probe(model)
    kv_cache.prefill(tokens[:1])
    kv_cache.prefill(tokens[1:3])
    first = kv_cache.forward([*tokens[3:6], tokens[0], tokens[1]]).logits.on_host()[:3]
    kv_cache.keep(range(3))
    second = kv_cache.copy(16).forward(tokens[6:]).logits.on_host()
    return _agree(np.concatenate([first, second]), expected[3:], model.dtype)


def tree_works(model: Model, expected: Array) -> bool:
    """Whether a tree gives transformers' logits too, with a wrong branch placed before each right one."""
    tokens, kv_cache = _probe(model)
    kv_cache.prefill(tokens[:3])
    tree = kv_cache.forward([tokens[3], tokens[0], tokens[4], tokens[1], tokens[5]], parents=[-1, 0, 0, 2, 2])
    first = tree.logits.on_host()[::2]
    kv_cache.keep([0, 2, 4])
    second = kv_cache.forward(tokens[6:]).logits.on_host()
    return _agree(np.concatenate([first, second]), expected[3:], model.dtype)


def batch_works(new_batch: Callable[[list[list[int]]], Batch], source: Any) -> bool:
    """A padded text that outlives its neighbour gets the logits that it would have alone."""
    batch = new_batch([[9, 8, 7, 6, 5], [11, 12]])
    batch.step([0, 1], [5, 12])
    return _agree(batch.step([1], [13]).logits.on_host(), reference_logits(source, [11, 12, 13])[-1:], source.dtype)
