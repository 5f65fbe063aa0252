"""Self-distilled data: the model's own answers, with the states and probabilities behind them."""

from __future__ import annotations

import random
import zlib
from collections.abc import Sequence
from dataclasses import dataclass, replace

import torch

from specviz.backends.base import PROMPT_CHUNK, LayerIds, Logits, Model
from specviz.loading.tokenizer import Tokenizer
from specviz.training.material import Material
from specviz.training.prompts import PromptWriter
from specviz.training.recipe import Kinds

ANSWER_TOKENS = 144
TOP = 16
"""How many of the model's likeliest tokens are kept at each position."""
_SAMPLED_SHARE, _SAMPLED_TEMPERATURE = 0.2, 0.7  # the other answers are greedy


@dataclass(frozen=True)
class Example:
    tokens: torch.Tensor
    """[length]: the prompt, then the answer."""
    hidden_states: torch.Tensor
    """[length - 1, taps, width]: each token's but the last."""
    top_ids: torch.Tensor
    """[answer length, TOP]: the candidates for each token of the answer, likeliest first."""
    top_logits: torch.Tensor
    """Up to a constant for each position."""
    is_answer: torch.Tensor
    """False for a question or passage that the model sampled."""

    @property
    def prompt_length(self) -> int:
        return len(self.tokens) - len(self.top_ids)

    @property
    def held_out(self) -> bool:
        """Decided by the prompt, so that one written twice cannot land on both sides."""
        prompt = str(self.tokens[: self.prompt_length].tolist())
        return bool(self.is_answer) and zlib.crc32(prompt.encode()) % 24 == 0


class ExampleWriter:
    """Writes one shard of texts at a time."""

    def __init__(
        self, model: Model, tokenizer: Tokenizer, layer_ids: LayerIds, rows: int, material: Material | None = None,
        prompter: ExampleWriter | None = None,
    ) -> None:  # fmt: skip
        """A `prompter` writes the prompts, in this model's stead."""
        self._model, self._tokenizer, self._layer_ids, self._rows, self._material = (
            model,
            tokenizer,
            layer_ids,
            rows,
            material,
        )
        self._prompter = prompter
        self._rng, self._generator = random.Random(), torch.Generator()
        self._openings: list[Example] = []
        self._prompts = PromptWriter(tokenizer, (prompter or self)._continue, self._rng)

    def shard(self, index: int, kinds: Kinds) -> list[Example]:
        """Answers, and the questions and passages written on the way: those cost as much to make."""
        for writer in filter(None, (self, self._prompter)):
            writer._openings = []
            writer._rng.seed(index)
            writer._generator.manual_seed(index)
        # A quarter stays general, so that a short file cannot be all that the head has seen.
        own = self._prompts.own(self._material, self._rows * 3 // 4) if self._material else []
        rows = self._rows - len(own)
        kind = kinds[index % len(kinds)]
        prompts = own + getattr(self._prompts, kind)(max(rows * 2 // 3, 2) if kind == "long" else rows)
        temperatures = [_SAMPLED_TEMPERATURE * (self._rng.random() < _SAMPLED_SHARE) for _ in prompts]
        answers = self.write([self._tokenizer.prompt(prompt) for prompt in prompts], temperatures, ANSWER_TOKENS)
        return answers + [replace(text, is_answer=torch.tensor(False)) for text in self._openings]

    def _continue(self, openings: Sequence[str], max_tokens: int) -> list[str]:
        texts = self.write([self._tokenizer.encode(text) for text in openings], [1.0] * len(openings), max_tokens)
        self._openings += texts
        return [self._tokenizer.decode(text.tokens[text.prompt_length :].tolist()) for text in texts]

    def write(self, prompts: list[list[int]], temperatures: list[float], max_tokens: int) -> list[Example]:
        max_tokens = min(max_tokens, self._model.context // 2)
        tokens = [prompt[max_tokens - self._model.context :] for prompt in prompts]
        batch = self._model.new_batch(tokens, max_tokens, self._layer_ids)
        steps: list[list[tuple[torch.Tensor, ...]]] = [[] for _ in tokens]
        rows = list(range(len(tokens)))
        for _ in range(max_tokens):
            result = batch.step(rows, [tokens[row][-1] for row in rows])
            ids, logits = _top(result.logits)
            gumbel = -torch.empty_like(logits).exponential_(generator=self._generator).log()
            picks = (logits + gumbel * torch.tensor(temperatures)[rows, None]).argmax(1)
            hidden_states = torch.as_tensor(result.hidden_states).to("cpu", torch.bfloat16)
            for i, row in enumerate(rows):
                tokens[row].append(int(ids[i, picks[i]]))
                steps[row].append((hidden_states[i], ids[i], logits[i]))
            rows = [row for row in rows if tokens[row][-1] not in self._tokenizer.eos_ids]
            if not rows:
                break
        texts = []
        for own_tokens, prompt_hidden_states, own_steps in zip(tokens, batch.prompt_hidden_states, steps, strict=True):
            hidden_states, ids, logits = (torch.stack(column) for column in zip(*own_steps, strict=True))
            hidden_states = torch.cat([torch.as_tensor(prompt_hidden_states).to(hidden_states), hidden_states])
            texts.append(Example(torch.tensor(own_tokens), hidden_states, ids, logits, is_answer=torch.tensor(True)))
        return texts


def read(model: Model, tokens: list[int], prompt_length: int, layer_ids: LayerIds, is_answer: bool = True) -> Example:
    """A text that is already written, with this model's states and probabilities."""
    kv_cache, hidden_states, tops = model.new_kv_cache(len(tokens)), [], []
    for first, last in ((0, prompt_length - 1), (prompt_length - 1, len(tokens) - 1)):
        for start in range(first, last, PROMPT_CHUNK):
            chunk = tokens[start:last][:PROMPT_CHUNK]
            if last < prompt_length:
                result = kv_cache.prefill(chunk, layer_ids)
            else:
                tops.append(_top((result := kv_cache.forward(chunk, layer_ids=layer_ids)).logits))
                kv_cache.keep(range(len(chunk)))
            hidden_states.append(torch.as_tensor(result.hidden_states).to("cpu", torch.bfloat16))
    top_ids, top_logits = (torch.cat(column) for column in zip(*tops, strict=True))
    return Example(torch.tensor(tokens), torch.cat(hidden_states), top_ids, top_logits, torch.tensor(is_answer))


def _top(logits: Logits) -> tuple[torch.Tensor, torch.Tensor]:
    token_ids, probs = map(torch.from_numpy, logits.top(TOP))
    return token_ids, probs.clamp(min=1e-30).log()
