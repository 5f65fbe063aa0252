"""What drafting and verifying cost: timed once on a short text, and then corrected by every round of a run."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from statistics import median

import numpy as np

from specviz.backends.base import KVCache, Model
from specviz.backends.ops import Array
from specviz.decoding.kept_timings import NEWEST, KeptTimings
from specviz.decoding.pass_curve import PassCurve, rising
from specviz.drafters.base import Drafter, DrafterFactory
from specviz.inputs.settings import Settings

MAX_TREE_SIZE = 23
_TYPICAL_EXTRA_TOKEN = 0.05  # of a pass, for when the clock must not decide
_REPEATS = 5
_QUIET = 1.25  # a sweep that took this many times as long as the quickest was disturbed
_SIZES = (1, 2, 4, 5, 6, 7, 10, 12, 13, 16, 24)
"""The pass sizes to time. A CPU's cost jumps after every six or twelve tokens, so sizes lie on both sides of those."""


@dataclass(frozen=True)
class Costs:
    """What each part of a round costs, where a pass over one token costs 1."""

    passes: tuple[float, ...]
    """passes[n] is the cost of the pass that verifies n drafts."""
    draft: float
    """The cost of one call of the drafter."""
    start: float = 0.0
    """Paid once by a round that drafts."""
    upkeep: float = 0.0
    """Paid by every round, to keep its tokens and bring the drafter up to date."""

    def verify(self, num_drafts: int) -> float:
        return self.passes[num_drafts]

    @cached_property
    def step_up(self) -> float:
        """What checking any drafts costs, beyond each one's own price. Stock CPU products jump from one row to two."""
        return max(2 * self.passes[1] - self.passes[0] - self.passes[2], 0)

    @cached_property
    def prices(self) -> list[float]:
        """What the first draft adds to a pass, then the second, and so on. The step up is left out."""
        first, *others = (after - before for before, after in pairwise(self.passes))
        return [first - self.step_up, *others]

    def extra_token(self, num_drafts: int) -> float:
        """The price of one more draft."""
        return self.prices[min(num_drafts, MAX_TREE_SIZE - 1)]


class _LinearFit:
    """Seconds as `fixed + each * x`, fitted to recent rounds.

    Rounds are noisy and alike in size, so the slope is held towards the expected proportions.
    """

    _DECAY = 0.94
    _STALL = 3  # a round that takes this many times too long was probably interrupted, and counts as no longer
    _FIRMNESS = 10  # the summed square of x's spread at which the rounds count for as much as the expectation

    def __init__(self, fixed: float, each: float) -> None:
        self.fixed, self.each, self._expected = fixed, each, (fixed, each)
        self._weight = self._x = self._y = 0.0  # the rounds' total weight, and their weighted means
        self._xx = self._xy = 0.0  # weighted sums of products about those means

    def add(self, x: float, seconds: float) -> None:
        y = min(seconds, self._STALL * (self.fixed + self.each * x))
        self._weight = self._weight * self._DECAY + 1
        off = x - self._x
        self._x += off / self._weight
        self._y += (y - self._y) / self._weight
        self._xx = self._xx * self._DECAY + off * (x - self._x)
        self._xy = self._xy * self._DECAY + off * (y - self._y)
        fixed, each = self._expected
        proportional = each * self._y / (fixed + each * self._x)
        slope = (self._xy + self._FIRMNESS * proportional) / (self._xx + self._FIRMNESS)
        self.each = min(max(slope, proportional / 2), self._y / max(self._x, 1e-9))
        self.fixed = max(self._y - self.each * self._x, 1e-9)


def _in_passes(curve: PassCurve) -> tuple[float, tuple[float, ...]]:
    """The seconds of a plain pass, and `Costs.passes`."""
    seconds = curve.seconds()
    return seconds[0], tuple(each / seconds[0] for each in seconds)


class CostTracker:
    """Follows one run's costs, which a long text or a busy machine can move far from those timed at load."""

    # A pass pushes this code out of the CPU's caches, so it costs far less to run once for several rounds.
    _BATCH, _BATCH_IF_QUICK, _QUICK = 4, 16, 1e-3  # rounds, rounds, and the seconds of a pass

    def __init__(self, costs: Costs, curve: PassCurve) -> None:
        self._costs, self._rounds = costs, list[tuple[Mapping[str, float], int, int, int]]()
        self._verify, pass_seconds = curve, curve.seconds()[0]
        self._batch = self._BATCH_IF_QUICK if pass_seconds < self._QUICK else self._BATCH
        self._draft = _LinearFit(costs.start * pass_seconds + 1e-9, costs.draft * pass_seconds)
        self._keep = _LinearFit(0.02 * pass_seconds, 0.01 * pass_seconds)

    def after(self, seconds: Mapping[str, float], num_calls: int, num_drafts: int, num_tokens: int) -> Costs:
        self._rounds.append((seconds, num_calls, num_drafts, num_tokens))
        if len(self._rounds) >= self._batch:
            self._costs, self._rounds = self._corrected(), []
        return self._costs

    def _corrected(self) -> Costs:
        for seconds, num_calls, num_drafts, num_tokens in self._rounds:
            self._verify.add(num_drafts, seconds["verify"])
            self._keep.add(num_tokens, seconds["keep"])
            if num_calls:
                self._draft.add(num_calls, seconds["draft"])
        # What keeping costs for each token is the same however the tokens were come by, so it decides nothing.
        plain, passes = _in_passes(self._verify)
        return Costs(passes, self._draft.each / plain, self._draft.fixed / plain, self._keep.fixed / plain)


class CostModel:
    """A model's costs on this machine, for runs to start from. It holds only numbers, so it can cross processes."""

    def __init__(self, model: Model, tokens: Sequence[int], between: Callable[[], None]) -> None:
        """Time passes of every size after `tokens`, which also warms them up. Other work may run in `between`."""
        self._tokens = tokens
        kv_cache = model.new_kv_cache(len(tokens) + MAX_TREE_SIZE + 1)
        kv_cache.prefill(tokens)
        self.pass_seconds = time_passes(model, kv_cache, between)
        self._draft_seconds: dict[tuple[str, int | None], float] = {}
        self._latest: PassCurve | None = None
        """The newest run's. It makes up for a load that was timed at an odd moment."""

    def of(self, factory: DrafterFactory, settings: Settings) -> tuple[Costs, CostTracker | None]:
        """Return the starting costs with this drafter, and a tracker to update them. Its first use times it."""
        key, plain, tokens = (factory.name, settings.exit_layer), self.pass_seconds[0], self._tokens
        if factory.timed_at_load and key not in self._draft_seconds:
            drafter = factory.drafter(settings, tokens[0], len(tokens))
            self._draft_seconds[key] = time_drafter(factory.model, drafter, tokens, chain=1 if factory.at_once else 3)
        if not settings.repeats_plain_text:  # what is drafted then decides the text, and a seed has to repeat
            passes = tuple(1 + _TYPICAL_EXTRA_TOKEN * size for size in range(MAX_TREE_SIZE + 1))
            return Costs(passes, factory.typical_cost), None
        self._latest = PassCurve(self.pass_seconds, before=self._latest)
        _, passes = _in_passes(self._latest)
        call = self._draft_seconds[key] / plain if factory.timed_at_load else factory.typical_cost
        costs = Costs(passes, draft=0, start=call) if factory.at_once else Costs(passes, call)
        return costs, CostTracker(costs, self._latest)


def time_pass(model: Model, kv_cache: KVCache, num_tokens: int) -> float:
    started = model.now()
    kv_cache.forward([0] * num_tokens)
    kv_cache.keep([])
    return model.now() - started


def time_passes(model: Model, kv_cache: KVCache, between: Callable[[], None]) -> list[float]:
    """Seconds for a pass over 1, 2, ... MAX_TREE_SIZE + 1 tokens. Sizes take turns, so noise hits all."""
    sizes = [size for size in _SIZES if kv_cache.length + size <= model.context]
    kept = KeptTimings(model, sizes)
    sweeps = kept.read()[1 - NEWEST :]
    for _ in range(max(_REPEATS - len(sweeps), 1)):
        between()
        sweeps.append([time_pass(model, kv_cache, size) for size in sizes])
    kept.write(sweeps)
    return list(rising(np.interp(range(1, MAX_TREE_SIZE + 2), sizes, _typical(np.array(sweeps)))).tolist())


def _typical(sweeps: Array) -> Array:
    """Each size's seconds, from [sweeps, sizes], leaving out the sweeps that other work on the machine slowed.

    The quickest timing of each size would not do: one size may have met a moment of fast memory that the others missed.
    """
    totals = sweeps.sum(1)
    seconds = np.quantile(sweeps[totals <= _QUIET * totals.min()], 0.5, axis=0, method="lower")
    return np.minimum.accumulate(seconds[::-1])[::-1]  # a pass that took longer than a larger one was interrupted


def time_drafter(model: Model, drafter: Drafter, tokens: Sequence[int], chain: int) -> float:
    """Seconds for one call, in chains of `chain` calls with a pass between them as in a real run."""
    kv_cache = model.new_kv_cache(len(tokens))
    drafter.observe(kv_cache.prefill(tokens[:-5], drafter.layer_ids).hidden_states, tokens[1:-4])
    timings = []
    for index in range(len(tokens) - 5, len(tokens) - 1):
        drafter.observe(
            kv_cache.prefill([tokens[index]], drafter.layer_ids, logits=True).hidden_states, [tokens[index + 1]]
        )
        started = model.now()
        for depth in range(chain):
            drafter.guess([tuple(tokens[:depth])])
        timings.append((model.now() - started) / chain)
    return median(timings)
