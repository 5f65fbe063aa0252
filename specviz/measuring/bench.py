"""The benchmark: every system answers each prompt in turn, so that a slow spell hits them all."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from specviz.decoding.prefixes import Prefixes
from specviz.drafters.function import Function
from specviz.engine.engine import Engine
from specviz.errors import SpecvizError
from specviz.measuring import ranking
from specviz.measuring.peers import STOCK, Peer, PeerRun
from specviz.models.devices import dtype_name
from specviz.prompt import Prompt, check
from specviz.prompt_files import Entry
from specviz.settings import Settings
from specviz.trace import Trace, ratio, summarise

ALL = "all"
SCOPE = "Results are for one request at a time on this engine."
Variant = tuple[Settings, Function | None]


@dataclass(frozen=True)
class _Answers:
    """What every system made of one prompt."""

    group: str
    ours: dict[str, Trace]
    peers: dict[str, PeerRun]


def label(settings: Settings) -> str:
    length = settings.draft_length
    shape = "auto tree" if settings.tree else "auto" if length == "auto" else f"length {length}"
    return f"{settings.drafter}, {shape}"


def plan(
    engine: Engine, entries: Sequence[Entry], variants: Sequence[Variant]
) -> tuple[dict[str, Variant], list[tuple[str, Prompt]], int]:
    """Check everything first. Return the variants by label, each group and prompt, and the longest text."""
    prompts, first = [], variants[0][0]
    for entry in entries:
        try:
            prompts.append((entry.group, engine.encode(check(entry.text, first), first)))
        except SpecvizError as error:
            raise SpecvizError(f"Line {entry.line} of the prompts: {error}") from error
    longest = max((prompt for _, prompt in prompts), key=lambda prompt: len(prompt.token_ids))
    runs = [(engine.start(longest, settings, function=function), function) for settings, function in variants]
    return {label(run.settings): (run.settings, function) for run, function in runs}, prompts, runs[0][0].capacity


def bench(
    engine: Engine, prompts: Sequence[tuple[str, Prompt]], variants: Mapping[str, Variant], peers: Mapping[str, Peer],
    advance: Callable[[], None] = lambda: None,
) -> dict[str, Any]:  # fmt: skip
    (first, _), setup = next(iter(variants.values())), engine.setup
    for peer in peers.values():  # our own warm-up is part of loading
        peer(setup.parts.target.tokenizer.prompt("one two one two one"), Settings(max_new_tokens=6))
    answers = []
    for group, prompt in prompts:
        prefixes = Prefixes(max_bytes=float("inf")) if len(variants) > 1 else None
        ours = {
            name: engine.start(prompt, settings, None, function, prefixes).finish()
            for name, (settings, function) in variants.items()
        }
        answers.append(_Answers(group, ours, {name: peer(prompt.token_ids, first) for name, peer in peers.items()}))
        advance()

    groups = {group: [a for a in answers if a.group == group] for group in dict.fromkeys(a.group for a in answers)}
    groups = {**groups, ALL: answers} if len(groups) > 1 else {ALL: answers}
    greedy = first.temperature == 0
    return {
        "model": engine.name, "device": str(setup.model.device), "dtype": dtype_name(setup.model.dtype),
        "hardware": setup.hardware, "compute_path": setup.model.backend, "notes": [*setup.notes, SCOPE],
        "runs": [
            {"name": name, "settings": own.to_dict(), "groups": {g: _ours(a, name, greedy) for g, a in groups.items()}}
            for name, (own, _) in variants.items()
        ],
        "peers": [{"name": name, "groups": {g: _peer(a, name, greedy) for g, a in groups.items()}} for name in peers],
        "recommendation": _recommend(answers, list(variants)),
    }  # fmt: skip


def _times(answers: Sequence[_Answers], name: str) -> ranking.Times:
    summaries = [answer.ours[name].summary for answer in answers]
    return [(summary.plain_seconds, summary.decode_seconds) for summary in summaries if summary.plain_seconds]


def _ours(answers: Sequence[_Answers], name: str, greedy: bool) -> dict[str, Any]:
    traces = [answer.ours[name] for answer in answers]
    rounds = [round_ for trace in traces for round_ in trace.rounds]
    summary, tokens = summarise(rounds), sum(len(round_.token_ids) for round_ in rounds)
    matches = [trace.summary.matches_plain for trace in traces]
    stock = _peer(answers, STOCK, greedy)["tokens_per_second"] if STOCK in answers[0].peers else None
    plain_rate, rate = ratio(tokens, summary.plain_seconds or 0), ratio(tokens, summary.decode_seconds)
    return {
        "prompts": len(traces),
        "tokens": tokens,
        "tokens_per_pass": summary.tokens_per_pass,
        "acceptance_rate": summary.acceptance_rate,
        "alpha": summary.alpha,
        "speedup": summary.speedup,
        "speedup_error": ranking.standard_error(_times(answers, name)),
        "tokens_per_second": rate,
        "plain_tokens_per_second": plain_rate,
        "stock_tokens_per_second": stock,
        "plain_over_stock": ratio(plain_rate, stock or 0),
        "speculative_over_stock": ratio(rate, stock or 0),
        "matches_plain": None if None in matches else matches.count(True),
        "prefill_seconds": sum(trace.prefill_seconds for trace in traces) / len(traces),
    }


def _peer(answers: Sequence[_Answers], name: str, greedy: bool) -> dict[str, Any]:
    runs = [(answer.peers[name], next(iter(answer.ours.values()))) for answer in answers]
    same = sum(run.token_ids[: len(trace.token_ids)] == trace.token_ids for run, trace in runs)
    return {
        "prompts": len(runs),
        "tokens_per_second": ratio(sum(run.timed_tokens for run, _ in runs), sum(run.seconds for run, _ in runs)),
        "matches_ours": same if greedy else None,
    }


def _recommend(answers: Sequence[_Answers], names: Sequence[str]) -> dict[str, Any] | None:
    samples = {name: _times(answers, name) for name in names}
    if len(samples) < 2 or not all(samples.values()):
        return None
    best, tied = ranking.best_and_ties(samples)
    return {
        "name": best, "draft_length": answers[0].ours[best].settings["draft_length"], "tied": tied,
        "speedup": ranking.speedup(samples[best]), "speedup_error": ranking.standard_error(samples[best]),
    }  # fmt: skip
