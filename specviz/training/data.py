"""Training texts, and reading them with the target model to get what a head learns from."""

import math
import zlib
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

import torch
from llvmlite.binding import get_host_cpu_features
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from specviz.backends.base import PROMPT_CHUNK, LayerIds, Logits, Model
from specviz.backends.transformers import lockstep
from specviz.backends.transformers.model import TransformersModel
from specviz.loading import devices
from specviz.loading.checkpoint import load_model
from specviz.loading.setup import LoadedModel, Progress

TOP = 16  # how many of the model's likeliest tokens a head learns at each position
MAX_LOGITS = 2**29  # in one pass on a GPU, where they take about 5 GB
_HOLD_OUT_ONE_IN = 24
_HALF_ABOVE = 1e9  # parameters


@dataclass(frozen=True)
class Text:
    tokens: Tensor  # [length]: the prompt, then what the model wrote
    prompt_length: int
    is_answer: bool  # False for a question or passage that the model sampled

    @property
    def answer(self) -> Tensor:
        return self.tokens[self.prompt_length :]

    @property
    def held_out(self) -> bool:
        """Whether a text is kept for measuring. Its prompt decides, so one written twice cannot land on both sides."""
        prompt = str(self.tokens[: self.prompt_length].tolist())
        return self.is_answer and zlib.crc32(prompt.encode()) % _HOLD_OUT_ONE_IN == 0


@dataclass(frozen=True)
class Example(Text):
    """A text with the target model's outputs."""

    hidden_states: Tensor  # [length - 1, layers, width]: each token's but the last
    top_ids: Tensor  # [answer length, TOP]: the candidates for each token of the answer, likeliest first
    top_logits: Tensor  # [answer length, TOP]


def load(name: str, device: torch.device, dtype: str | None = None, progress: Progress = lambda _: None) -> LoadedModel:
    """Load a model in its fastest form. Training data need not be exact."""
    precision = devices.parse_dtype(dtype)
    if precision is None and devices.has_bfloat16(device):
        precision = torch.bfloat16
    backend = "transformers" if device.type in lockstep.DEVICES else None
    loaded = load_model(name, device, precision, progress, half_above=_HALF_ABOVE, backend=backend)
    return replace(loaded, model=loaded.model.quantized(drafting=False))


def has_fast_bfloat16(device: torch.device) -> bool:
    return bool(get_host_cpu_features().get("avx512bf16")) if device.type == "cpu" else devices.has_bfloat16(device)


def group_by_length(
    lengths: Sequence[int], max_tokens: int, order: Iterable[int] | None = None, max_spread: float = math.inf
) -> list[list[int]]:
    """Cut indices, by default from shortest to longest, into groups that hold at most `max_tokens` once padded."""
    groups, longest = list[list[int]](), 0
    for index in order or sorted(range(len(lengths)), key=lengths.__getitem__):
        longest = max(longest, lengths[index])
        if groups and (len(groups[-1]) + 1) * longest <= max_tokens and longest - lengths[groups[-1][0]] <= max_spread:
            groups[-1].append(index)
        else:
            groups.append([index])
            longest = lengths[index]
    return groups


def top(logits: Logits, count: int = TOP) -> tuple[Tensor, Tensor]:
    """The likeliest tokens and their log probabilities, as [rows, count] each."""
    token_ids, probs = map(torch.from_numpy, logits.top(count))
    return token_ids, probs.clamp(min=1e-30).log()


def read(model: Model, texts: Sequence[Text], layer_ids: LayerIds) -> list[Example]:
    """Run the model over the texts that are not examples already."""
    if not lockstep.supports(model):
        return [text if isinstance(text, Example) else _read_one(model, text, layer_ids) for text in texts]
    examples = dict[int, Example]()
    for group in group_by_length([len(text.tokens) for text in texts], MAX_LOGITS // len(model.lm_head)):
        examples.update(zip(group, _read_together(model, [texts[i] for i in group], layer_ids), strict=True))
    return [examples[index] for index in range(len(texts))]


def _read_one(model: Model, text: Text, layer_ids: LayerIds) -> Example:
    kv_cache, passes, tops = model.new_kv_cache(len(text.tokens)), [], []
    before, after = text.tokens[:-1].tensor_split([text.prompt_length - 1])  # only the second part needs logits
    for chunk in filter(len, before.split(PROMPT_CHUNK)):
        passes.append(kv_cache.prefill(chunk.tolist(), layer_ids).hidden_states)
    for chunk in after.split(PROMPT_CHUNK):
        result = kv_cache.forward(chunk.tolist(), layer_ids=layer_ids)
        passes.append(result.hidden_states)
        tops.append(top(result.logits))
        kv_cache.keep(range(len(chunk)))
    hidden_states = torch.cat([torch.as_tensor(part) for part in passes]).to("cpu", torch.bfloat16)
    top_ids, top_logits = (torch.cat(column) for column in zip(*tops, strict=True))
    return Example(text.tokens, text.prompt_length, text.is_answer, hidden_states, top_ids, top_logits)


def _read_together(model: TransformersModel, texts: Sequence[Text], layer_ids: LayerIds) -> Iterable[Example]:
    """One pass. The padding is at the end, where no real token sees it. The hidden states stay on the GPU."""
    tokens = pad_sequence([text.tokens[:-1] for text in texts], batch_first=True)  # [texts, longest]
    skipped = min(text.prompt_length for text in texts) - 1  # positions whose logits no text needs
    result = lockstep.forward(model, tokens, model.empty_cache(), layer_ids, tokens.shape[1] - skipped)
    hidden_states = result.hidden_states.bfloat16().unflatten(0, tokens.shape)
    top_ids, top_logits = (part.unflatten(0, (len(texts), -1)) for part in top(result.logits))
    for i, text in enumerate(texts):
        end = len(text.tokens) - 1
        answer = slice(text.prompt_length - 1 - skipped, end - skipped)
        outputs = hidden_states[i, :end], top_ids[i, answer], top_logits[i, answer]
        yield Example(text.tokens, text.prompt_length, text.is_answer, *outputs)
