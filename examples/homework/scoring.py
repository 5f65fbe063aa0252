"""A drafter's score: the tokens that it gets for the price of one pass, with the time spent drafting counted in."""

import json
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import mean

from specviz.api import Engine

from .verdict import Verdict

PROMPTS: list[str] = json.loads(Path(__file__).with_name("scoring_prompts.json").read_bytes())
DRAFT_LENGTH, MAX_NEW_TOKENS, TIMED_TOKENS = 4, 64, 16
_MOSTLY, _RARELY = 0.5, 0.05

Drafter = str | Callable[..., Iterable[int]]


@dataclass(frozen=True)
class Result:
    tokens_per_pass: float
    cost: float
    """The time that a round spends outside its verifying pass, in passes of plain decoding."""
    first_right: float | None
    """The share of first drafts that were accepted, or None if nothing was drafted."""
    first_echoes: float = 0.0
    """The share of first drafts that only repeated the text's last token."""

    @property
    def score(self) -> float:
        return self.tokens_per_pass / (1 + self.cost)


def measure(engine: Engine, drafter: Drafter, prompts: Sequence[str]) -> Result:
    """Drafting and plain decoding are both timed here, so a slow machine scores much like a fast one."""
    plain = engine.generate("Tell a long story.", draft_length=0, max_new_tokens=TIMED_TOKENS, baseline=False)
    pass_seconds = mean(round_.seconds for round_ in plain.rounds)
    rounds, right, echoes = [], [], []
    for prompt in prompts:
        trace = engine.generate(
            prompt, drafter=drafter, draft_length=DRAFT_LENGTH, max_new_tokens=MAX_NEW_TOKENS, baseline=False
        )
        last_token = trace.token_ids[0]
        for round_ in trace.rounds:
            if round_.draft_ids:
                right.append(round_.num_accepted > 0)
                echoes.append(round_.draft_ids[0] == last_token)
            last_token = round_.token_ids[-1]
        rounds += trace.rounds
    return Result(
        tokens_per_pass=mean(len(round_.token_ids) for round_ in rounds),
        cost=mean(round_.seconds - round_.verify_seconds for round_ in rounds) / pass_seconds,
        first_right=mean(right) if right else None,
        first_echoes=mean(echoes or [0]),
    )


def judge(result: Result, goal: float) -> Verdict:
    figures = (
        f"Your score is {result.score:.2f}, and the goal is {goal:.2f}: "
        f"{result.tokens_per_pass:.2f} tokens a round, which takes one pass and {result.cost:.2f} more to draft."
    )
    if result.score >= goal:
        return Verdict(True, figures)
    if result.first_right is None:
        hint = "Nothing was drafted. Return a list of up to `count` token ids."
    elif result.first_echoes > _MOSTLY:
        hint = "Your first draft is mostly token_ids[-1], which is in the text already. Guess the token after it."
    elif result.first_right < _RARELY:
        hint = (
            "Your first drafts are almost never right. Are they token ids, and not places in your own vocabulary? "
            "Is a head's input prepared as it was in training?"
        )
    elif result.tokens_per_pass >= goal:
        hint = "Your guesses are good enough, but they take too long. Make them cheaper, or stop sooner when unsure."
    else:
        hint = f"{result.first_right:.0%} of your first drafts are right. You need more, or to draft more often."
    return Verdict(False, f"{figures}\n{hint}")


class Scoreboard:
    """Each drafter's latest result on the same prompts. It shows as a table."""

    def __init__(self, engine: Engine, prompts: Sequence[str] | None = None) -> None:
        self._engine, self._prompts = engine, prompts or PROMPTS
        self.results: dict[str, Result] = {}
        self.add("lookup")

    def add(self, drafter: Drafter) -> Result:
        """Score a function, or a built-in drafter by its name."""
        name = drafter if isinstance(drafter, str) else getattr(drafter, "__name__", type(drafter).__name__)
        self.results[name] = measure(self._engine, drafter, self._prompts)
        return self.results[name]

    def check(self, drafter: Drafter, lead: float) -> Verdict:
        """Score a drafter, which passes if it is ahead of lookup by this share.

        Lookup's own small cost is waived, so that the goal needs no clock and is the same for everyone.
        """
        return judge(self.add(drafter), goal=(1 + lead) * self.results["lookup"].tokens_per_pass)

    def __repr__(self) -> str:
        width = max(map(len, ["drafter", *self.results]))
        lines = [f"{'drafter':{width}}  tokens per pass  cost  score"]
        for name, result in sorted(self.results.items(), key=lambda item: item[1].score):
            figures = f"{result.tokens_per_pass:15.2f}  {result.cost:4.2f}  {result.score:5.2f}"
            lines.append(f"{name:{width}}  {figures}  {'█' * round(10 * result.score)}")
        return "\n".join(lines)
