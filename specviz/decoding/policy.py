"""How much to draft: a fixed chain, or as much as is likely to repay its cost."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import accumulate
from typing import Protocol

from specviz.decoding.costs import MAX_TREE_SIZE, Costs, Meter
from specviz.decoding.draft import ROOT, Draft
from specviz.decoding.rules import Rule
from specviz.drafters.base import Drafter, Guess
from specviz.models.base import Branch
from specviz.settings import MAX_DRAFT_LENGTH


class Policy(Protocol):
    def draft(self, drafter: Drafter, rule: Rule, position: int, max_depth: int) -> list[Draft]:
        """Drafts for the text's `position` and on, each after its parent."""

    def learn(self, drafts: Sequence[Draft], num_accepted: int) -> None:
        """Hear how those drafts fared."""

    def pay(self, seconds: Mapping[str, float]) -> None:
        """Hear how long each phase of that round took."""


class FixedChain:
    def __init__(self, length: int) -> None:
        self._length = length

    def draft(self, drafter: Drafter, rule: Rule, position: int, max_depth: int) -> list[Draft]:
        drafts: list[Draft] = []
        for depth in range(min(self._length, max_depth)):
            branch = drafts[-1].branch if drafts else ()
            if (guess := drafter.guess([branch])[0]) is None:
                break
            token, _ = rule.propose(guess, position + depth)[0]
            drafts.append(Draft((*branch, token), depth - 1, guess))
        return drafts

    def learn(self, drafts: Sequence[Draft], num_accepted: int) -> None:
        pass

    def pay(self, seconds: Mapping[str, float]) -> None:
        pass


class _Economy:
    """What both automatic policies reckon with. Time is counted in plain passes, and gain in tokens.

    A draft's *reach* is the chance that it is accepted along with all before it: the tokens it is
    expected to add. It pays if that beats what the run would have made of the same time.
    """

    _MEMORY = 0.94  # what is left of a round's weight after each further round
    _IDLE_MEMORY = 0.99  # the same for the drafter's record, after a round that added nothing to it
    _PRIOR_CHANCE = 0.6  # of a first draft, until some have been seen
    _RETRY_EVERY = 12  # rounds; having backed off, try again in case the text has become easier
    _RETRY_SHARE = 0.01  # of the time; a drafter so cheap that this allows it is tried sooner

    def __init__(self, costs: Costs, meter: Meter | None = None) -> None:
        """With a `meter`, the costs follow what the rounds really take."""
        self.costs, self._meter = costs, meter
        self._num_calls = self._num_drafts = self._num_tokens = 0
        self._expected = 0.0
        self._promised = self._delivered = self._tokens = self._time = 0.0
        self._first_guesses = self._first_chances = 0.0
        self._idle_rounds = 0

    @property
    def rate(self) -> float:
        """Recent tokens per unit of time. Drafting nothing is always to be had."""
        return max(1 / (1 + self.costs.upkeep), (self._tokens + 6) / (self._time + 4))

    @property
    def trust(self) -> float:
        """Below 1 when this text keeps falling short of the drafter's promises."""
        return min(1.0, (self._delivered + 6) / (self._promised + 5))

    @property
    def typical_chance(self) -> float:
        """What to expect of a draft that has not been guessed yet."""
        return (self._first_chances + self._PRIOR_CHANCE) / (self._first_guesses + 1)

    def ask(self, drafter: Drafter, branches: Sequence[Branch]) -> list[Guess | None]:
        self._num_calls += 1
        return drafter.guess(branches)

    def worth_starting(self) -> bool:
        """Whether a typical chain, of any length, repays the cost of starting as well as its own."""
        reach, profit = self.trust, -self.costs.start - self.costs.step_up
        for num_drafts in range(MAX_DRAFT_LENGTH):
            reach *= self.typical_chance
            gain = reach - self.costs.draft - self.costs.extra_token(num_drafts)
            if gain <= 0 or (profit := profit + gain) > 0:
                break
        pause = min(self._RETRY_EVERY, int((self.costs.start + self.costs.draft) / self._RETRY_SHARE))
        return profit > 0 or self._idle_rounds >= pause

    def saw_first(self, chance: float) -> None:
        self._first_guesses = self._first_guesses * self._MEMORY + 1
        self._first_chances = self._first_chances * self._MEMORY + chance
        self._idle_rounds = -1

    def worth_guessing(self, reach: float, num_drafts: int) -> bool:
        return reach * self.typical_chance > self.rate * (self.costs.draft + self.costs.extra_token(num_drafts))

    def worth_checking(self, reach: float, num_drafts: int) -> bool:
        return reach > self.rate * self.costs.extra_token(num_drafts)

    def settle(self, drafts: list[Draft], expected: float) -> list[Draft]:
        """Each draft repays its own price, but together they must repay the step up too, or none is checked.

        The rejection rule's fixed costs have no step up, so nothing that it has drawn is ever dropped here.
        """
        pays = expected > self.rate * (self.costs.verify(len(drafts)) - 1)
        self._expected = expected if pays else 0.0
        return drafts if pays else []

    def learn(self, drafts: Sequence[Draft], num_accepted: int) -> None:
        depth = max((len(draft.branch) for draft in drafts), default=0)
        memory = self._MEMORY if drafts else self._IDLE_MEMORY
        self._promised = self._promised * memory + self._expected / self.trust
        self._delivered = self._delivered * memory + num_accepted
        self._tokens = self._tokens * self._MEMORY + num_accepted + 1
        drafting = bool(drafts) * self.costs.start + depth * self.costs.draft
        self._time = self._time * self._MEMORY + self.costs.verify(len(drafts)) + drafting + self.costs.upkeep
        self._idle_rounds += 1
        self._num_drafts, self._num_tokens = len(drafts), num_accepted + 1

    def pay(self, seconds: Mapping[str, float]) -> None:
        if self._meter:
            self.costs = self._meter.after(seconds, self._num_calls, self._num_drafts, self._num_tokens)
        self._num_calls = 0


class AutoChain(_Economy):
    def draft(self, drafter: Drafter, rule: Rule, position: int, max_depth: int) -> list[Draft]:
        drafts: list[Draft] = []
        reach, expected = self.trust, 0.0
        for depth in range(min(MAX_DRAFT_LENGTH, max_depth)):
            branch = drafts[-1].branch if drafts else ()
            worth_it = self.worth_guessing(reach, depth) if depth else self.worth_starting()
            if not worth_it or (guess := self.ask(drafter, [branch])[0]) is None:
                break
            # Decide before drawing: to drop a drawn token for being unlikely would bias the output.
            chance = rule.prospect(guess, position + depth)
            if depth == 0:
                self.saw_first(chance)
            reach *= chance
            if not self.worth_checking(reach, depth):
                break
            token, _ = rule.propose(guess, position + depth)[0]
            drafts.append(Draft((*branch, token), depth - 1, guess))
            expected += reach
        return self.settle(drafts, expected)


@dataclass(frozen=True)
class _Candidate:
    draft: Draft
    reach: float


class AutoTree(_Economy):
    """Grows a level at a time, one call of the drafter each, and keeps the likeliest nodes that pay."""

    _WIDTH = 4  # nodes continued from each level, and children taken from each

    def draft(self, drafter: Drafter, rule: Rule, position: int, max_depth: int) -> list[Draft]:
        chosen: list[_Candidate] = []
        frontier: dict[Branch, float] = {(): self.trust} if self.worth_starting() else {}
        for depth in range(min(MAX_DRAFT_LENGTH, max_depth)):
            if not frontier:
                break
            level = [
                _Candidate(Draft((*branch, token), ROOT, guess), frontier[branch] * chance)
                for branch, guess in zip(frontier, self.ask(drafter, list(frontier)), strict=True)
                if guess is not None
                for token, chance in rule.propose(guess, position + depth)[: self._WIDTH]
            ]
            if depth == 0 and level:
                self.saw_first(level[0].reach / self.trust)
            chosen = self._best(chosen + level)
            newest = [candidate for candidate in chosen if len(candidate.draft.branch) > depth][: self._WIDTH]
            if not self.worth_guessing(sum(candidate.reach for candidate in newest), len(chosen)):
                break
            frontier = {
                c.draft.branch: c.reach for c in newest if self.worth_checking(c.reach * self.typical_chance, 0)
            }
        index_of = {candidate.draft.branch: index for index, candidate in enumerate(chosen)}
        drafts = [replace(c.draft, parent=index_of.get(c.draft.branch[:-1], ROOT)) for c in chosen]
        return self.settle(drafts, sum(candidate.reach for candidate in chosen))

    def _best(self, candidates: list[_Candidate]) -> list[_Candidate]:
        """A child never has more reach than its parent, so any number of the likeliest form a tree."""
        ranked = sorted(candidates, key=lambda candidate: -candidate.reach)[:MAX_TREE_SIZE]
        rate = self.rate
        gains = (candidate.reach - rate * self.costs.extra_token(size) for size, candidate in enumerate(ranked))
        profits = list(accumulate(gains, initial=0.0))
        return ranked[: profits.index(max(profits))]
