"""The target model writes its own training texts: prompts, then answers to them."""

import random
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from itertools import count
from typing import Any

import torch

from specviz.backends.base import LayerIds
from specviz.backends.transformers import lockstep
from specviz.loading.setup import LoadedModel
from specviz.training.data import MAX_LOGITS, TOP, Example, Text, group_by_length, top
from specviz.training.material import Material
from specviz.training.prompts import PromptWriter
from specviz.training.recipe import Recipe

_SAMPLED_TEMPERATURE, _SAMPLED_AMONG = 0.7, 32
_OWN_SHARE = 0.75  # the other prompts stay general, so that a short file cannot be all that the head has seen
_MIN_ROWS, _TYPICAL_LENGTH = 4, 400
_CPU_ROWS, _CPU_CACHE_BYTES, _CPU_ROWS_PER_SECOND = 96, 6e9, 1 / 3
_CPU_LONG_SHARE = 2 / 3  # of the rows, when all prompts are passages, which need more memory
_GPU_ROWS, _GPU_BATCHES_PER_SHARD, _GPU_ROWS_PER_SECOND = 4096, 4, 25
_GPU_SPREAD = 96  # tokens between the shortest and the longest prompt of a batch
_GPU_DROP_AT = 0.75  # finished rows are dropped once only this share is still writing


class Writer:
    """Continues many prompts at once. A CPU keeps the model's outputs too, since reading again would be slow."""

    def __init__(self, loaded: LoadedModel, layer_ids: LayerIds) -> None:
        self.model, self.tokenizer, self._layer_ids = loaded.model, loaded.tokenizer, layer_ids
        self.generator = torch.Generator()

    def shard_size(self, seconds: float) -> int:
        """More rows at once are more efficient, but a short training needs several shards to end on time."""
        if lockstep.supports(self.model):
            at_once = min(_GPU_ROWS, lockstep.token_budget(self.model) / _TYPICAL_LENGTH)
            return int(max(_MIN_ROWS, min(_GPU_BATCHES_PER_SHARD * at_once, seconds * _GPU_ROWS_PER_SECOND)))
        at_once = min(_CPU_ROWS, _CPU_CACHE_BYTES / self.model.bytes_per_token / _TYPICAL_LENGTH)
        return int(max(_MIN_ROWS, min(at_once, seconds * _CPU_ROWS_PER_SECOND)))

    def write(self, prompts: list[list[int]], temperatures: list[float], max_tokens: int) -> list[Text]:
        """Continue each prompt up to an end token, or by `max_tokens`. Temperature 0 is greedy."""
        model, max_tokens = self.model, min(max_tokens, self.model.context // 2)
        prompts = [prompt[max_tokens - model.context :] for prompt in prompts]
        if not lockstep.supports(model):
            return self._write_batch(prompts, temperatures, max_tokens)
        max_rows = min(_GPU_ROWS, MAX_LOGITS // len(model.lm_head))
        lengths, texts = [len(prompt) + max_tokens for prompt in prompts], dict[int, Text]()
        budget = min(lockstep.token_budget(model), max_rows * min(lengths))
        for group in group_by_length(lengths, budget, max_spread=_GPU_SPREAD):
            written = self._write_batch([prompts[i] for i in group], [temperatures[i] for i in group], max_tokens)
            texts.update(zip(group, written, strict=True))
        return [texts[index] for index in range(len(prompts))]

    def _write_batch(self, prompts: list[list[int]], temperatures: list[float], max_tokens: int) -> list[Text]:
        """In lockstep every row starts at the end of the shortest prompt, and is first fed the rest of its own."""
        starts, model = [len(prompt) for prompt in prompts], self.model
        if in_lockstep := lockstep.supports(model):
            capacity, starts = max(starts) + max_tokens, [min(starts)] * len(prompts)
            batch: Any = lockstep.LockstepBatch(model, [prompt[: starts[0]] for prompt in prompts], capacity)
        else:
            batch = model.new_batch(prompts, max_tokens, self._layer_ids)
        tokens, outputs = [list(prompt) for prompt in prompts], [list[Any]() for _ in prompts]
        rows, writing, heat = list(range(len(prompts))), set(range(len(prompts))), torch.tensor(temperatures)
        for step in count():
            result = batch.step(rows, [tokens[row][starts[row] + step - 1] if row in writing else 0 for row in rows])
            top_ids, top_logits = top(result.logits, _SAMPLED_AMONG)  # [rows, candidates]
            gumbel = -torch.empty_like(top_logits).exponential_(generator=self.generator).log()
            picks = top_ids.gather(1, (top_logits + gumbel * heat[rows, None]).argmax(1, keepdim=True))
            for i, (row, (token,)) in enumerate(zip(rows, picks.tolist(), strict=True)):
                if row not in writing or starts[row] + step < len(prompts[row]):
                    continue
                tokens[row].append(token)
                if token in self.tokenizer.eos_ids or len(tokens[row]) == len(prompts[row]) + max_tokens:
                    writing.remove(row)
                if not in_lockstep:
                    hidden_state = torch.as_tensor(result.hidden_states[i]).to("cpu", torch.bfloat16)
                    outputs[row].append((hidden_state, top_ids[i, :TOP], top_logits[i, :TOP]))
            if not writing:
                break
            if not in_lockstep or len(writing) < _GPU_DROP_AT * len(rows):
                rows = sorted(writing)
        texts = [Text(torch.tensor(tokens[row]), len(prompt), is_answer=True) for row, prompt in enumerate(prompts)]
        return texts if in_lockstep else list(map(_with_outputs, texts, batch.prompt_hidden_states, outputs))


def _with_outputs(text: Text, prompt_hidden_states: Any, steps: list[Any]) -> Text:
    hidden_states, top_ids, top_logits = (torch.stack(column) for column in zip(*steps, strict=True))
    hidden_states = torch.cat([torch.as_tensor(prompt_hidden_states).to(hidden_states), hidden_states])
    return Example(text.tokens, text.prompt_length, text.is_answer, hidden_states, top_ids, top_logits)


class ShardWriter:
    """Has `prompter` write prompts and `answerer` answer them. They may be the same."""

    def __init__(self, answerer: Writer, prompter: Writer, recipe: Recipe, material: Material | None = None) -> None:
        self._answerer, self._prompter, self._recipe, self._material = answerer, prompter, recipe, material
        self._rng, self._sampled = random.Random(), list[Text]()
        self._prompts = PromptWriter(answerer.tokenizer, self._continue, self._rng)

    def write(self, index: int, size: int) -> list[Text]:
        """About `size` answers, then the questions and passages that their model sampled on the way."""
        answerer, recipe, self._sampled = self._answerer, self._recipe, []
        self._rng.seed(index)
        for writer in (answerer, self._prompter):
            writer.generator.manual_seed(index)
        prompts = [self._prompts.own(self._material) for _ in range(int(size * _OWN_SHARE))] if self._material else []
        # A GPU's shard is large enough to hold every kind of prompt. A CPU's take turns.
        kinds = recipe.prompts if lockstep.supports(answerer.model) else [recipe.prompts[index % len(recipe.prompts)]]
        size_of_each = (size - len(prompts)) / len(kinds)
        if kinds == ["long"]:
            size_of_each *= _CPU_LONG_SHARE
        for kind, repeats in Counter(kinds).items():
            prompts += dict.fromkeys(getattr(self._prompts, kind)(max(2, round(repeats * size_of_each))))
        temperatures = [_SAMPLED_TEMPERATURE if self._rng.random() < recipe.sampled_share else 0.0 for _ in prompts]
        tokens = [answerer.tokenizer.prompt(prompt) for prompt in prompts]
        return answerer.write(tokens, temperatures, recipe.answer_tokens) + self._sampled

    def _continue(self, openings: Sequence[str], max_tokens: int) -> list[str]:
        tokenizer = self._prompter.tokenizer
        texts = self._prompter.write([tokenizer.encode(text) for text in openings], [1.0] * len(openings), max_tokens)
        if self._prompter is self._answerer:
            self._sampled += [replace(text, is_answer=False) for text in texts]
        return [tokenizer.decode(text.answer.tolist()) for text in texts]
