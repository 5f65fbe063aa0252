"""From acceptance by position and two costs to the best draft length."""

from itertools import accumulate
from typing import Any

from specviz.advice.acceptance import FEW_ROUNDS, Acceptance
from specviz.errors import SpecvizError, shown
from specviz.inputs.settings import MAX_DRAFT_LENGTH

ASSUMED_COST, MAX_COST = 0.05, 100
BUSY_VERIFY_COST = 0.3  # a batch leaves little arithmetic idle, so each further token costs a good part of a pass
_HINT = "A longer draft may be better: length {} extrapolates to {:.2f}x. Measure it to find out."
_ABOUT_FLAGS = (
    "With an MTP head, vLLM takes a length above the head's n_predict only if it is a multiple of it. "
    "If it refuses this length, use the fastest in the table that it allows.",
    "llama.cpp's n-gram drafters do not read --spec-draft-n-max. Give the length to their own --spec-ngram-* flag, "
    "such as --spec-ngram-simple-size-m.",
)
_ENDED_ON_A_DRAFT = (
    "An answer that ends on an accepted draft gets no token after it, so tokens per pass is below 1 plus the rates."
)
_NOTICEABLE_GAIN = 0.995


def advice(acceptance: Acceptance, draft_cost: Any, verify_cost: Any, round_cost: Any) -> dict[str, Any]:
    """The speedup to expect at each draft length, and the best length. A cost that is None gets a typical value."""
    assumed = [name for name, cost in [("draft_cost", draft_cost), ("verify_cost", verify_cost)] if cost is None]
    draft, verify = _checked("draft", draft_cost, ASSUMED_COST), _checked("verify", verify_cost, ASSUMED_COST)
    once = _checked("round", round_cost, 0.0)
    measured = acceptance.by_position[:MAX_DRAFT_LENGTH]
    tokens_per_pass = list(accumulate((acceptance.gain * share for share in _extended(measured)), initial=1.0))

    def at(verify: float) -> dict[str, Any]:
        speedup = [tokens / (1 + once + k * (draft + verify)) if k else 1.0 for k, tokens in enumerate(tokens_per_pass)]
        best, longer = _best(speedup[: len(measured) + 1]), _best(speedup)
        hint = _HINT.format(longer, speedup[longer]) if longer != best else None
        return {"verify_cost": verify, "speedup": speedup, "best_length": best, "hint": hint, "flags": _flags(best)}

    idle, busy = at(verify), at(BUSY_VERIFY_COST) if verify_cost is None else None
    notes = [*acceptance.notes, *(_ABOUT_FLAGS if idle["flags"] else ())]
    if acceptance.gain < _NOTICEABLE_GAIN:
        notes.append(_ENDED_ON_A_DRAFT)
    if assumed:
        names = " and ".join(f"the {name.replace('_', ' ')}" for name in assumed)
        notes.append(f"A figure is assumed for {names}, not measured. Give your own for better advice.")
    if acceptance.rounds < FEW_ROUNDS:
        notes.append(f"The rates are rough: fewer than {FEW_ROUNDS} rounds were measured.")
    return {
        "source": acceptance.source,
        "rounds": acceptance.rounds,
        "acceptance_by_position": measured,
        "measured_length": len(measured),
        "tokens_per_pass": tokens_per_pass,
        "draft_cost": draft,
        "round_cost": once,
        "assumed": assumed,
        **idle,
        "busy": busy,
        "notes": notes,
    }


def _checked(name: str, cost: Any, default: float) -> float:
    if cost is None:
        return default
    if isinstance(cost, bool) or not isinstance(cost, int | float) or not 0 <= cost <= MAX_COST:
        raise SpecvizError(f"The {name} cost must be a number of passes from 0 to {MAX_COST}, not {shown(cost)}.")
    return float(cost)


def _extended(measured: list[float]) -> list[float]:
    """Past the last position, each draft is taken to follow the one before it as often as the last one did."""
    before, last = [1.0, *measured][-2:]
    rate = min(last / before, 1) if before else 0
    return measured + [last * rate**beyond for beyond in range(1, MAX_DRAFT_LENGTH - len(measured) + 1)]


def _best(speedup: list[float]) -> int:
    """The fastest draft length, and of equally fast ones the shortest."""
    return next(length for length, each in enumerate(speedup) if each >= max(speedup) - 1e-9)


def _flags(length: int) -> dict[str, str] | None:
    vllm = f"""--speculative-config '{{"num_speculative_tokens": {length}}}'"""
    return {"vllm": vllm, "llama.cpp": f"--spec-draft-n-max {length}"} if length else None
