"""What one run speculates with: its drafter, its policy, and a stopwatch on each round."""

from collections.abc import Generator

from specviz.decoding.policy import AutoChain, AutoTree, FixedChain, Policy
from specviz.decoding.prefill import Prefix
from specviz.decoding.round import Outcome, speculative_round
from specviz.decoding.rules import Rule
from specviz.decoding.runner import Runner
from specviz.decoding.text import Text
from specviz.decoding.timing import Stopwatch
from specviz.drafters.base import Drafter, DrafterFactory, NoDrafter
from specviz.inputs.settings import Settings


class Speculation:
    def __init__(self, runner: Runner, factory: DrafterFactory, settings: Settings, rule: Rule) -> None:
        self._model, self._factory, self._settings, self._rule = runner.model, factory, settings, rule
        self._drafter: Drafter = NoDrafter()
        self._policy: Policy = FixedChain(0)
        if settings.draft_length:
            costs, tracker = runner.cost_model.of(factory, settings)  # which also warms the drafter up
            if settings.draft_length != "auto":
                self._policy = FixedChain(settings.draft_length)
            else:
                self._policy = (AutoTree if settings.tree else AutoChain)(costs, tracker)

    def begin(self, text: Text, prefix: Prefix) -> Generator[None, None, float]:
        """Have the drafter read the text, a chunk at a time. Return the seconds, which only speculation pays."""
        self._kv_cache = prefix.kv_cache
        if not self._settings.draft_length:
            return 0.0
        started = self._model.now()
        self._drafter = self._factory.drafter(self._settings, text.tokens[0], text.max_length)
        seconds = self._model.now() - started
        return seconds + (yield from prefix.show_to(self._drafter, text.tokens, self._model))

    def next_round(self, text: Text) -> tuple[Outcome, dict[str, float]]:
        """Extend the text by one round. Return what happened, and the seconds of each phase."""
        watch = Stopwatch(self._model)
        outcome = speculative_round(text, self._kv_cache, self._drafter, self._policy, self._rule, watch.lap)
        self._policy.learn_costs(watch.laps)
        watch.lap("policy")
        return outcome, watch.laps

    def set_length(self, length: int) -> None:
        """Draft a chain of this length from the next round on."""
        self._policy = FixedChain(length)

    @property
    def first_guesses(self) -> tuple[int, int]:
        """How many rounds' first guesses were right, and how many there were."""
        return self._policy.num_right_guesses, self._policy.num_guesses
