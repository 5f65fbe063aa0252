"""From acceptance by position and two costs to the best draft length."""

from __future__ import annotations

from itertools import accumulate
from typing import Any

from specviz.advice.acceptance import Acceptance
from specviz.errors import SpecvizError
from specviz.inputs.settings import MAX_DRAFT_LENGTH

ASSUMED_COST, MAX_COST = 0.05, 100
_FEW_ROUNDS = 100  # a share's standard error is then up to 0.05


def advice(
    acceptance: Acceptance, draft_cost: float | None, verify_cost: float | None, round_cost: float | None
) -> dict[str, Any]:
    """A round of k drafts costs 1 + k (draft_cost + verify_cost) passes. It yields one token and those accepted."""
    given = {"draft_cost": draft_cost, "verify_cost": verify_cost}
    costs = {name: _checked(name, cost) for name, cost in given.items()}
    assumed = [name for name, cost in given.items() if cost is None]
    measured = acceptance.by_position[:MAX_DRAFT_LENGTH]
    tokens_per_pass = list(accumulate(_extended(measured), initial=1.0))
    fixed = 1 + _checked("round_cost", 0 if round_cost is None else round_cost)
    speedup = [tokens / (fixed + k * sum(costs.values())) if k else 1.0 for k, tokens in enumerate(tokens_per_pass)]
    best, best_of_all = _best(speedup[: len(measured) + 1]), _best(speedup)

    notes = list(acceptance.notes)
    if assumed:
        names = " and ".join(f"the {name.replace('_', ' ')}" for name in assumed)
        notes.append(f"{ASSUMED_COST} of a pass is assumed for {names}, not measured. Give your own for better advice.")
    if acceptance.rounds is not None and acceptance.rounds < _FEW_ROUNDS:
        notes.append(f"The rates are rough: fewer than {_FEW_ROUNDS} rounds were measured.")
    return {
        "source": acceptance.source,
        "rounds": acceptance.rounds,
        "acceptance_by_position": measured,
        "measured_length": len(measured),
        **costs,
        "assumed": assumed,
        "tokens_per_pass": tokens_per_pass,
        "speedup": speedup,
        "best_length": best,
        "hint": _hint(best_of_all, speedup[best_of_all]) if best_of_all != best else None,
        "flags": _flags(best) if best else None,
        "notes": notes,
    }


def _checked(name: str, cost: Any) -> float:
    if cost is None:
        return ASSUMED_COST
    if isinstance(cost, bool) or not isinstance(cost, int | float) or not 0 <= cost <= MAX_COST:
        wanted = f"a number of passes from 0 to {MAX_COST}, such as {ASSUMED_COST}"
        raise SpecvizError(f"The {name.replace('_', ' ')} must be {wanted}, not {repr(cost)[:40]}.")
    return float(cost)


def _extended(measured: list[float]) -> list[float]:
    """Past the last position, each draft is taken to follow the one before it as often as the last one did."""
    before, last = [1.0, *measured][-2:]
    rate = min(last / before, 1) if before else 0
    return measured + [last * rate**beyond for beyond in range(1, MAX_DRAFT_LENGTH - len(measured) + 1)]


def _best(speedup: list[float]) -> int:
    """The shortest of the fastest."""
    return next(length for length, each in enumerate(speedup) if each >= max(speedup) - 1e-9)


def _hint(length: int, speedup: float) -> str:
    return f"A longer draft may be better: length {length} extrapolates to {speedup:.2f}x. Measure it to find out."


def _flags(length: int) -> dict[str, str]:
    return {
        "vllm": f"""--speculative-config '{{"num_speculative_tokens": {length}}}'""",
        "llama.cpp": f"--spec-draft-n-max {length}",
    }
