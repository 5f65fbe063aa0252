"""What the drafters that others publish have in common: finding the given heads, and turning logits into guesses."""

from importlib import import_module
from typing import Any

from specviz.backends.base import MAX_PASS_TOKENS
from specviz.backends.ops import Array, Ops, Rows, unpack_top
from specviz.drafters.base import NUM_CANDIDATES, DrafterFactory, Guess, Unfit
from specviz.heads.terms import GUESS_TEMPERATURE, Calibration
from specviz.inputs.settings import Settings
from specviz.loading.setup import Setup

_TRIAL_TEXTS = (
    "The sky looks blue because the air scatters short wavelengths of light more than long ones. At sunset the light "
    "passes through more of the atmosphere, so most of the blue is scattered away and the sky looks red or orange.",
    'def mean(numbers):\n    """Return the mean of a list of numbers."""\n    if not numbers:\n'
    '        raise ValueError("The list is empty.")\n    total = sum(numbers)\n    return total / len(numbers)\n',
)
_CLEAR_LEAD = 0.01  # in chance of acceptance; any less is no evidence against the likeliest reading


class PublishedFactory(DrafterFactory):
    """Loads EAGLE-3 or DFlash heads. Where their configuration can be read in two ways, both readings are tried."""

    uses_given_heads = True

    def __init__(self, setup: Setup) -> None:
        from specviz.heads import published

        super().__init__(setup)
        if setup.heads is None or published.design_of(setup.heads) != self.name:
            raise Unfit(
                f"The {self.name} drafter needs {self.label} made for {setup.target.name}; load them with heads."
            )
        with published.opened(setup.heads, setup.target) as heads:
            readings = import_module(f"specviz.heads.{self.name}").readings(heads)
        self.head = readings[0]
        if len(readings) > 1:
            texts = [setup.target.tokenizer.source.encode(text)[:MAX_PASS_TOKENS] for text in _TRIAL_TEXTS]
            usual, other = (self._acceptance(head, texts) for head in readings)
            self.head = readings[1] if other > usual + _CLEAR_LEAD else readings[0]
        self.layer_ids = self.head.layer_ids

    def _acceptance(self, head: Any, texts: list[list[int]]) -> float:
        """The mean chance that this head's first guess gives to the target model's own choice, along these texts."""
        self.head, chances = head, []
        for text in texts:
            drafter = self.drafter(Settings(), text[0], len(text))
            result = self.model.new_kv_cache(len(text)).forward(text, layer_ids=head.layer_ids)
            choices, _ = result.logits.top(1)  # [tokens, 1]
            for position in range(1, len(text)):
                drafter.observe(result.hidden_states[position - 1 : position], [text[position]])
                (guess,) = drafter.guess([()])
                chances.append(guess.probs[guess.token_ids == choices[position]].sum() if guess else 0)
        return float(sum(chances) / len(chances))


def likeliest(ops: Ops, logits: Rows) -> Rows:
    """The best candidates of each row of logits, found on the device, so that little need cross to the host."""
    return ops.top(ops.softmax(logits / GUESS_TEMPERATURE), min(NUM_CANDIDATES, logits.shape[1]))


def guesses(ops: Ops, best: Rows, vocabulary: Array | None = None) -> list[Guess | None]:
    """A guess for each row of `likeliest`, or None for a row that overflowed in half precision."""
    columns, probs = unpack_top(ops.fetch(best))
    token_ids, chances = columns if vocabulary is None else vocabulary[columns], Calibration().apply(probs)
    return [Guess(token_ids[row], chances[row]) if probs[row, 0] > 0 else None for row in range(len(probs))]
