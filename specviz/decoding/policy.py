"""How much to draft: a fixed chain, or as much as is likely to repay its cost."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from itertools import accumulate
from operator import itemgetter

from specviz.backends.base import Branch
from specviz.decoding.costs import MAX_TREE_SIZE, Costs, CostTracker
from specviz.decoding.draft import ROOT, Draft
from specviz.decoding.rules import Rule
from specviz.drafters.base import Drafter, Guess
from specviz.inputs.settings import MAX_DRAFT_LENGTH


class Policy(ABC):
    """Decides how many tokens a round drafts. It also counts how often a round's first guess was right."""

    def __init__(self) -> None:
        self.num_guesses = self.num_right_guesses = 0
        self._first_guess: Guess | None = None
        self._num_calls = 0
        """How often the drafter has been called in this round."""

    @abstractmethod
    def draft(self, drafter: Drafter, rule: Rule, position: int, max_depth: int) -> list[Draft]:
        """Return the drafts that follow a text of `position` tokens. A parent comes before its children."""

    def ask(self, drafter: Drafter, branches: Sequence[Branch]) -> list[Guess | None]:
        guesses = drafter.guess(branches)
        self._num_calls += 1
        if not branches[0]:
            self.num_guesses += 1
            self._first_guess = guesses[0]
        return guesses

    def learn(self, drafts: Sequence[Draft], num_accepted: int, next_token: int) -> None:
        """Update the estimates from a finished round. `next_token` is the first token that it committed."""
        if self._first_guess is not None and self._first_guess.token_ids[0] == next_token:
            self.num_right_guesses += 1
        self._first_guess, self._num_calls = None, 0

    def learn_costs(self, seconds: Mapping[str, float]) -> None:  # noqa: B027
        """Update the costs from the seconds that each phase of that round took."""


class FixedChain(Policy):
    def __init__(self, length: int) -> None:
        super().__init__()
        self._length = length

    def draft(self, drafter: Drafter, rule: Rule, position: int, max_depth: int) -> list[Draft]:
        drafts: list[Draft] = []
        for depth in range(min(self._length, max_depth)):
            branch = drafts[-1].branch if drafts else ()
            (guess,) = self.ask(drafter, [branch])
            if guess is None:
                break
            token, _ = rule.propose(guess, position + depth)[0]
            drafts.append(Draft((*branch, token), depth - 1, guess))
        return drafts


class AdaptivePolicy(Policy):
    """The estimates that `auto` drafts by. Cost is counted in plain passes, and gain in tokens.

    A draft's *path probability* is the chance that it is accepted along with all before it, which is also how many
    tokens it is expected to add. The draft pays if that beats what the run would have made of the same time.
    """

    _DECAY = 0.94  # what is left of a round's weight after each further round
    _IDLE_DECAY = 0.99  # the same for the drafter's record, after a round that added nothing to it
    _RETRY_EVERY = 12  # rounds; having backed off, try again in case the text has become easier
    _RETRY_SHARE = 0.01  # of the time; a drafter so cheap that this allows it is tried sooner
    _PAUSE = 2  # rounds, for each pass that drafting has lost of late; so a little bad luck is soon forgiven
    # Priors: made-up history that each estimate starts from, so that a few odd rounds cannot swing it.
    _PRIOR_CHANCE = 0.6  # of a first draft
    _PRIOR_TOKENS, _PRIOR_PASSES = 6, 4  # a rate of 1.5 tokens a pass
    _PRIOR_DELIVERED, _PRIOR_PROMISED = 6, 5  # a drafter that may fall one token short before it loses trust

    def __init__(self, costs: Costs, tracker: CostTracker | None = None) -> None:
        """With a `tracker`, the costs follow what the rounds really take."""
        super().__init__()
        self.costs, self._tracker = costs, tracker
        self._last_round = 0, 0, 0
        """Its calls of the drafter, its drafts and its tokens."""
        self._expected = self._profit = 0.0
        self._promised = self._delivered = self._tokens = self._time = 0.0
        self._first_guesses = self._first_chances = 0.0
        self._idle_rounds = 0
        self._update_rate()

    def _update_rate(self) -> None:
        recent = (self._tokens + self._PRIOR_TOKENS) / (self._time + self._PRIOR_PASSES)
        self.rate = max(1 / (1 + self.costs.upkeep), recent)
        """Tokens gained for each unit of cost lately, and never less than drafting nothing would gain."""

    @property
    def trust(self) -> float:
        """A factor on the drafter's probabilities. It is below 1 if fewer drafts are accepted than they predict."""
        return min(1.0, (self._delivered + self._PRIOR_DELIVERED) / (self._promised + self._PRIOR_PROMISED))

    @property
    def typical_chance(self) -> float:
        """The expected chance that a draft is accepted, before the drafter has been asked for it."""
        return (self._first_chances + self._PRIOR_CHANCE) / (self._first_guesses + 1)

    def worth_starting(self) -> bool:
        """Whether a typical chain, of any length, repays the cost of starting, or recent rounds did."""
        path_prob, profit = self.trust, -self.costs.start - self.costs.step_up
        for num_drafts in range(MAX_DRAFT_LENGTH):
            path_prob *= self.typical_chance
            gain = path_prob - self.costs.draft - self.costs.extra_token(num_drafts)
            if gain <= 0:
                break
            profit += gain
            if profit > 0:
                return True
        loss, call = -profit - self._profit, self.costs.start + self.costs.draft
        return self._idle_rounds >= int(min(self._RETRY_EVERY, self._PAUSE * loss, call / self._RETRY_SHARE))

    def saw_first(self, chance: float) -> None:
        self._first_guesses = self._first_guesses * self._DECAY + 1
        self._first_chances = self._first_chances * self._DECAY + chance

    def all_or_none(self, drafts: list[Draft], expected: float) -> list[Draft]:
        """Return the drafts, or none if together they are not `expected` to repay the larger pass.

        The rejection rule's fixed costs have no step up, so nothing that it has drawn is ever dropped here.
        """
        pays = expected > self.rate * (self.costs.verify(len(drafts)) - 1)
        self._expected = expected if pays else 0.0
        return drafts if pays else []

    def learn(self, drafts: Sequence[Draft], num_accepted: int, next_token: int) -> None:
        costs, num_calls = self.costs, self._num_calls
        super().learn(drafts, num_accepted, next_token)
        decay = self._DECAY if drafts else self._IDLE_DECAY
        self._promised = self._promised * decay + self._expected / self.trust
        self._delivered = self._delivered * decay + num_accepted
        self._tokens = self._tokens * self._DECAY + num_accepted + 1
        spent = costs.verify(len(drafts)) + (costs.start + num_calls * costs.draft if num_calls else 0)
        self._time = self._time * self._DECAY + spent + costs.upkeep
        if num_calls:
            self._profit = self._profit * self._DECAY + num_accepted + 1 - spent
        self._idle_rounds = 0 if num_calls else self._idle_rounds + 1
        self._last_round = num_calls, len(drafts), num_accepted + 1
        self._update_rate()

    def learn_costs(self, seconds: Mapping[str, float]) -> None:
        if self._tracker:
            self.costs = self._tracker.after(seconds, *self._last_round)


class AutoChain(AdaptivePolicy):
    """Adds one draft after another, for as long as each pays."""

    def draft(self, drafter: Drafter, rule: Rule, position: int, max_depth: int) -> list[Draft]:
        drafts: list[Draft] = []
        path_prob, expected = self.trust, 0.0
        for depth in range(min(MAX_DRAFT_LENGTH, max_depth)):
            if not (self.worth_guessing(path_prob, depth) if depth else self.worth_starting()):
                break
            branch = drafts[-1].branch if drafts else ()
            (guess,) = self.ask(drafter, [branch])
            if guess is None:
                break
            token, chance = rule.propose(guess, position + depth)[0]
            if depth == 0:
                self.saw_first(chance)
            path_prob *= chance
            if not self.worth_checking(path_prob, depth):
                break
            drafts.append(Draft((*branch, token), depth - 1, guess))
            expected += path_prob
        return self.all_or_none(drafts, expected)

    def worth_guessing(self, path_prob: float, num_drafts: int) -> bool:
        return path_prob * self.typical_chance > self.rate * (self.costs.draft + self.costs.extra_token(num_drafts))

    def worth_checking(self, path_prob: float, num_drafts: int) -> bool:
        return path_prob > self.rate * self.costs.extra_token(num_drafts)


_Node = tuple[float, Branch, Guess]
"""A draft's path probability, the drafts that end in it, and the guess that offered it."""


class AutoTree(AdaptivePolicy):
    """Grows a level at a time, one call of the drafter each, and keeps the likeliest nodes that pay."""

    _WIDTH = 4  # nodes continued from each level, and children taken from each

    def draft(self, drafter: Drafter, rule: Rule, position: int, max_depth: int) -> list[Draft]:
        chosen: list[_Node] = []
        frontier: dict[Branch, float] = {(): self.trust} if self.worth_starting() else {}
        for depth in range(min(MAX_DRAFT_LENGTH, max_depth)):
            if not frontier:
                break
            level = [
                (frontier[branch] * chance, (*branch, token), guess)
                for branch, guess in zip(frontier, self.ask(drafter, list(frontier)), strict=True)
                if guess is not None
                for token, chance in rule.propose(guess, position + depth)[: self._WIDTH]
            ]
            if depth == 0 and level:
                self.saw_first(level[0][0] / self.trust)
            chosen = self._best(chosen + level)
            frontier = self._worth_continuing(chosen, depth + 1)
        index_of = {branch: index for index, (_, branch, _) in enumerate(chosen)}
        drafts = [Draft(branch, index_of.get(branch[:-1], ROOT), guess) for _, branch, guess in chosen]
        return self.all_or_none(drafts, sum(path_prob for path_prob, _, _ in chosen))

    def _best(self, nodes: list[_Node]) -> list[_Node]:
        """Keep as many of the likeliest nodes as pay. They form a tree, since no child is likelier than its parent."""
        ranked = sorted(nodes, key=itemgetter(0), reverse=True)[:MAX_TREE_SIZE]
        gains = (node[0] - self.rate * price for node, price in zip(ranked, self.costs.prices, strict=False))
        profits = list(accumulate(gains, initial=0.0))
        return ranked[: profits.index(max(profits))]

    def _worth_continuing(self, chosen: list[_Node], depth: int) -> dict[Branch, float]:
        """The nodes at this depth whose children should pay, if together they repay a call of the drafter."""
        if not chosen:
            return {}
        # A child can make the pass larger, or take the place of the weakest node.
        price, typical = min(self.rate * self.costs.extra_token(len(chosen)), chosen[-1][0]), self.typical_chance
        hopeful = [(branch, prob) for prob, branch, _ in chosen if len(branch) == depth and prob * typical > price]
        frontier = dict(hopeful[: self._WIDTH])
        gain = sum(frontier.values()) * typical - len(frontier) * price
        return frontier if gain > self.rate * self.costs.draft else {}
