"""The benchmark: every system answers each prompt in turn, so that a slow spell hits them all."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from specviz.bench import ranking
from specviz.bench.plan import Plan, Question, Workload, variants
from specviz.bench.report import ALL, PLAIN, Report
from specviz.bench.stock import STOCK, Peer, PeerRun, Stock
from specviz.decoding.prefill import PrefixCache
from specviz.decoding.run import Run
from specviz.decoding.runner import Runner
from specviz.inputs.settings import Settings
from specviz.loading.devices import dtype_name
from specviz.traces.trace import Trace, ratio, summarise

SCOPE = "Results are for one request at a time on this engine."


@dataclass(frozen=True)
class _Answers:
    """What every system made of one prompt."""

    question: Question
    ours: dict[str, Trace]
    peers: dict[str, PeerRun]


def measure(runner: Runner, prompts: Any, settings: Mapping[str, Any], stock: bool) -> Report:
    """`Engine.bench`. The command takes the same steps, with loading and a progress bar between them."""
    plan = Plan.make(runner, Workload.of(prompts), variants(settings), settings)
    return bench(runner, plan, {STOCK: Stock(runner).run} if stock else {}, [], lambda: None)


def bench(runner: Runner, plan: Plan, peers: dict[str, Peer], notes: list[str], advance: Callable[[], None]) -> Report:
    for peer in peers.values():  # our own warm-up is part of loading
        peer(runner.tokenizer.prompt("one two one two one"), Settings(max_new_tokens=6))
    answers = []
    for question in plan.questions:
        answers.append(_answer(question, plan, peers))
        advance()
    groups, runs = _grouped(answers), []
    for name, entrant in plan.entrants.items():
        rows = {group: _ours(own, name) for group, own in groups.items()}
        prompts = [_one_prompt(answer, name) for answer in answers]
        runs.append({"name": name, "settings": entrant.settings.to_dict(), "groups": rows, "prompts": prompts})
    met = dict.fromkeys(note for answer in answers for trace in answer.ours.values() for note in trace.notes)
    report = {
        "model": runner.name,
        "device": str(runner.model.device),
        "dtype": dtype_name(runner.model.dtype),
        "hardware": runner.hardware,
        "compute_path": runner.model.backend,
        "notes": [*met, *plan.notes, SCOPE, *notes],
        "runs": runs,
        "peers": [{"name": name, "groups": {key: _peer(groups[key], name) for key in groups}} for name in peers],
        "recommendation": _recommend(answers, list(plan.entrants)),
    }
    return Report(report)


def _answer(question: Question, plan: Plan, peers: Mapping[str, Peer]) -> _Answers:
    max_bytes = float("inf") if len(plan.entrants) > 1 else 0
    prefix_caches = {each.runner: PrefixCache(max_bytes) for each in plan.entrants.values()}
    ours = {}
    for name, each in plan.entrants.items():
        run = Run(
            each.runner, question.prompt, question.under(each.settings), None, each.function, prefix_caches[each.runner]
        )
        ours[name] = run.finish()
    first, settings = next(iter(ours.values())), question.settings
    if first.finish_reason == "stop":  # peers work in token ids, so they are told where the stop string came
        settings = settings.changed(max_new_tokens=len(first.token_ids))
    return _Answers(question, ours, {name: peer(question.prompt.token_ids, settings) for name, peer in peers.items()})


def _grouped(answers: list[_Answers]) -> dict[str, list[_Answers]]:
    """Each group and then all together, unless there is only one."""
    groups: dict[str, list[_Answers]] = {}
    for answer in answers:
        groups.setdefault(answer.question.group, []).append(answer)
    return {**groups, ALL: answers} if len(groups) > 1 else {ALL: answers}


def _times(answers: Sequence[_Answers], name: str) -> ranking.Times:
    summaries = [answer.ours[name].summary for answer in answers]
    return [(summary.plain_seconds, summary.decode_seconds) for summary in summaries if summary.plain_seconds]


def _ours(answers: Sequence[_Answers], name: str) -> dict[str, Any]:
    traces = [answer.ours[name] for answer in answers]
    rounds = [round_ for trace in traces for round_ in trace.rounds]
    summary, tokens = summarise(rounds), sum(len(round_.token_ids) for round_ in rounds)
    matches = [trace.summary.matches_plain for trace in traces]
    stock = _peer(answers, STOCK)["tokens_per_second"] if STOCK in answers[0].peers else None
    plain_rate, rate = ratio(tokens, summary.plain_seconds or 0), ratio(tokens, summary.decode_seconds)
    return {
        "prompts": len(traces),
        "tokens": tokens,
        "tokens_per_pass": summary.tokens_per_pass,
        "acceptance_rate": summary.acceptance_rate,
        "acceptance_by_position": summary.acceptance_by_position,
        "alpha": summary.alpha,
        "speedup": summary.speedup,
        "speedup_error": ranking.standard_error(_times(answers, name)) if summary.speedup else None,
        "tokens_per_second": rate,
        "plain_tokens_per_second": plain_rate,
        "stock_tokens_per_second": stock,
        "plain_over_stock": ratio(plain_rate, stock or 0),
        "speculative_over_stock": ratio(rate, stock or 0),
        "matches_plain": None if None in matches else matches.count(True),
        "prefill_seconds": sum(trace.prefill_seconds for trace in traces) / len(traces),
    }


def _one_prompt(answer: _Answers, name: str) -> dict[str, Any]:
    question, trace, figures = answer.question, answer.ours[name], _ours([answer], name)
    del figures["prompts"], figures["speedup_error"]
    place = {"line": question.entry.line, "group": question.group}
    own = {setting: trace.settings[setting] for setting in question.entry.settings}
    asked = {"prompt": trace.prompt, "prompt_tokens": len(trace.prompt_token_ids), "settings": own}
    ending = {"text": trace.text, "finish_reason": trace.finish_reason, "matches_plain": trace.summary.matches_plain}
    return place | asked | figures | ending


def _peer(answers: Sequence[_Answers], name: str) -> dict[str, Any]:
    runs = [(answer.peers[name], next(iter(answer.ours.values()))) for answer in answers]
    same = sum(run.token_ids[: len(trace.token_ids)] == trace.token_ids for run, trace in runs)
    return {
        "prompts": len(runs),
        "tokens_per_second": ratio(sum(run.timed_tokens for run, _ in runs), sum(run.seconds for run, _ in runs)),
        "matches_ours": None if any(answer.question.settings.temperature for answer in answers) else same,
    }


def _recommend(answers: Sequence[_Answers], names: Sequence[str]) -> dict[str, Any] | None:
    """The fastest of the runs and plain decoding. A single run that wins leaves nothing to choose."""
    lengths = {name: answers[0].ours[name].settings["draft_length"] for name in names}
    samples = {name: _times(answers, name) for name in names}
    if not any(lengths.values()) or not all(samples.values()):
        return None
    # Where no draft added a token, a lead over plain decoding can only be noise.
    rounds = {name: [round_ for answer in answers for round_ in answer.ours[name].rounds] for name in names}
    gaining = {name: samples[name] for name in names if any(len(each.token_ids) > 1 for each in rounds[name])}
    best, tied = ranking.best_and_ties({PLAIN: [(plain, plain) for plain, _ in samples[names[0]]], **gaining})
    if best == PLAIN:
        return {"name": PLAIN, "draft_length": 0, "tied": tied, "speedup": 1.0, "speedup_error": None}
    if len(names) == 1:
        return None
    speedup, error = ranking.speedup(samples[best]), ranking.standard_error(samples[best])
    return {"name": best, "draft_length": lengths[best], "tied": tied, "speedup": speedup, "speedup_error": error}
