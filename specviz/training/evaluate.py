"""Replay drafters against answers that the head never saw. No pass of the model is needed."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import torch

from specviz.backends.base import Branch, LayerIds
from specviz.drafters.base import DrafterFactory
from specviz.drafters.heads import Heads
from specviz.drafters.lookup import Lookup
from specviz.drafters.parallel import Parallel
from specviz.heads import store
from specviz.heads.chained import Head
from specviz.heads.terms import Calibration
from specviz.inputs.settings import Settings
from specviz.loading.setup import LoadedModel, Setup
from specviz.training.data import Example, Text

CHAIN = 4
_CALIBRATED_CANDIDATES, _PRIOR_WEIGHT, _NEWTON_STEPS = 4, 10, 25
_NEAR_TIE = 0.3  # nats; reading a text again in half precision can swap tokens that are this close
_PHRASE = 8  # tokens
_MAX_REPEATED = 1 / 3  # an answer loops if more than this share of its phrases have come before in it
MIN_TOKENS, MIN_ANSWERS = 1000, 5  # with less, tokens per pass can be wrong by several tenths
_FIGURES = ("tokens_per_pass", "acceptance_by_position", "lookup_tokens_per_pass")


@dataclass
class Replay:
    accepted: list[int] = field(default_factory=list)  # how many drafts, in each round
    candidates: list[tuple[float, bool]] = field(default_factory=list)  # a probability, and whether it was right

    @property
    def tokens_per_pass(self) -> float:
        return 1 + sum(self.accepted) / max(len(self.accepted), 1)

    @property
    def acceptance_by_position(self) -> list[float]:
        return [sum(count > i for count in self.accepted) / max(len(self.accepted), 1) for i in range(CHAIN)]

    def calibration(self) -> Calibration:
        """Logistic regression of being right on the log odds, held near no change by a weak prior."""
        if not self.candidates:
            return Calibration()
        probs, right = torch.tensor(self.candidates, dtype=torch.float64).T
        inputs = torch.stack([probs.logit(1e-4), torch.ones_like(probs)], 1)
        prior = torch.tensor([1.0, 0.0], dtype=torch.float64)
        weights = torch.zeros_like(prior)
        for _ in range(_NEWTON_STEPS):
            chances = (inputs @ weights).sigmoid()
            curvature = inputs.T @ (inputs * (chances * (1 - chances))[:, None]) + _PRIOR_WEIGHT * torch.eye(2)
            weights += torch.linalg.solve(curvature, inputs.T @ (right - chances) + _PRIOR_WEIGHT * (prior - weights))
        return Calibration(*(round(weight, 3) for weight in weights.tolist()))


def is_greedy(text: Example) -> bool:
    near_best = text.top_logits >= text.top_logits[:, :1] - _NEAR_TIE  # [answer length, TOP]
    return bool((near_best & (text.top_ids == text.answer[:, None])).any(1).all())


def loops(text: Text) -> bool:
    """Whether an answer keeps repeating itself, as a small model's greedy ones do."""
    repeats = _repeats(text)
    return sum(repeats) > _MAX_REPEATED * len(repeats)


def _repeats(text: Text) -> list[bool]:
    """For each place in the answer, whether the phrase that starts there has come before."""
    answer, first_places = text.answer.tolist(), dict[tuple[int, ...], int]()
    starts = range(len(answer) - _PHRASE + 1)
    return [first_places.setdefault(tuple(answer[at : at + _PHRASE]), at) != at for at in starts]


def before_loop(text: Example) -> Example:
    """The text, cut at its first repeat if it loops. Any drafter guesses a loop well, so that says little of a head."""
    if not loops(text):
        return text
    kept = _repeats(text).index(True)
    length = text.prompt_length + kept
    return replace(
        text,
        tokens=text.tokens[:length],
        hidden_states=text.hidden_states[: length - 1],
        top_ids=text.top_ids[:kept],
        top_logits=text.top_logits[:kept],
    )


def ready(head: store.Network, loaded: LoadedModel) -> DrafterFactory:
    """A head that is not stored yet, as a drafter."""
    return (Heads if isinstance(head, Head) else Parallel)(Setup(loaded), store.Stored(head))


def measure_fairly(
    head: store.Network, loaded: LoadedModel, texts: Sequence[Example], layer_ids: LayerIds
) -> tuple[store.Stored, dict[str, Any]]:
    """`measure`, with every loop cut off. If that leaves too little text, the report's figures are None."""
    cut = [before_loop(text) for text in texts]
    stored, report = measure(head, loaded, cut, layer_ids)
    if len(cut) < MIN_ANSWERS or report["held_out_tokens"] < MIN_TOKENS:
        report |= dict.fromkeys(_FIGURES)
    return stored, report | {"held_out_answers": len(cut), "looping_answers": sum(map(loops, texts))}


def measure(
    head: store.Network, loaded: LoadedModel, texts: Sequence[Example], layer_ids: LayerIds
) -> tuple[store.Stored, dict[str, Any]]:
    """The head as it will be saved, calibrated on these greedy answers, and how it did on them."""
    head = store.as_stored(head)
    result = replay(ready(head, loaded), texts, layer_ids)
    return store.Stored(head.cpu(), result.calibration()), {
        "held_out_tokens": sum(len(text.top_ids) for text in texts),
        "draft_length": CHAIN,
        "tokens_per_pass": round(result.tokens_per_pass, 3),
        "acceptance_by_position": [round(share, 3) for share in result.acceptance_by_position],
        "lookup_tokens_per_pass": round(replay(Lookup(Setup(loaded)), texts, layer_ids).tokens_per_pass, 3),
    }


def replay(factory: DrafterFactory, texts: Sequence[Example], layer_ids: LayerIds) -> Replay:
    """Greedy decoding with a chain of CHAIN drafts. `layer_ids` are those of the texts' hidden states."""
    result, columns = Replay(), [layer_ids.index(layer_id) for layer_id in factory.layer_ids]
    for text in texts:
        tokens = text.tokens.tolist()
        drafter = factory.drafter(Settings(), tokens[0], len(tokens))
        hidden_states = factory.model.ops.constant(text.hidden_states[:, columns].float())
        seen, known = 1, text.prompt_length + 1
        while known < len(tokens):
            drafter.observe(hidden_states[seen - 1 : known - 1], tokens[seen:known])
            branch: Branch = ()
            for truth in tokens[known:-1][:CHAIN]:
                if (guess := drafter.guess([branch])[0]) is None:
                    break
                pairs = zip(guess.probs.tolist(), (guess.token_ids == truth).tolist(), strict=True)
                result.candidates += list(pairs)[:_CALIBRATED_CANDIDATES]
                if guess.token_ids[0] != truth:
                    break
                branch += (truth,)
            result.accepted.append(len(branch))
            seen, known = known, known + len(branch) + 1
    return result
