"""Acceptance from vLLM's log or its /metrics text. Both are written by its vllm/v1/spec_decode/metrics.py.

vLLM calls a round a draft, and counts at each position the rounds that were accepted at least that far.
"""

from __future__ import annotations

import re
from collections import defaultdict

from specviz.advice.acceptance import Acceptance, Sample, is_possible, pooled
from specviz.errors import SpecvizError

_MARK = re.compile(r"SpecDecoding\s++metrics:")
_RATES = re.compile(r"Per-position\s+acceptance\s+rate:\s*+\[?(\d\.\d++(?:,\s*+\d\.\d++)*+)")
_MEAN = re.compile(r"Mean\s+acceptance\s+length:\s*+(\d{1,4}\.\d++)")
_COUNTS = re.compile(r"Accepted:\s*+(\d{1,15})\s+tokens,\s*+Drafted:\s*+(\d{1,15})\s+tokens")
_COUNTER = re.compile(
    r"(?:ray_)?vllm[:_]spec_decode_num_(?P<name>drafts|accepted_tokens_per_pos)(?:_total)?"
    r"(?:\{(?P<labels>.*)\})?\s++(?P<value>\d{1,18}(?:\.\d++)?(?:[eE]\+?\d\d?)?)(?:\s++\d++)?"
)
_POSITION = re.compile(r'\bposition="(\d{1,4})"')
_MODEL = re.compile(r'\bmodel_name="([^"]*+)"')
_ONLY_DRAFTING = "vLLM counts only the rounds that drafted. A drafter that often has no guess, as ngram, gains less."


def from_log(text: str, name: str) -> Acceptance | None:
    """Each line covers the seconds since the one before, so the lines add up."""
    lines = _MARK.split(text)[1:]
    if not lines:
        return None
    usable = [(rates, _rounds(line, rates)) for line in lines if (rates := _rates(line))]
    usable = [(rates, rounds) for rates, rounds in usable if rounds != 0]
    if not usable:
        raise SpecvizError(
            f"{name} has no `SpecDecoding metrics` line with a whole, falling `Per-position acceptance rate`; "
            "copy the lines to their ends, or give the /metrics text. An early vLLM prints neither."
        )
    notes, counts = [_ONLY_DRAFTING], [rounds for _, rounds in usable if rounds]
    weighed = len(counts) == len(usable)
    if not weighed and len(usable) > 1:
        notes.append("Not every line gives its `Accepted` and `Drafted` tokens, so the lines are weighed equally.")
    if len(usable) < len(lines):
        notes.append(f"{len(lines) - len(usable)} of {len(lines)} lines had no whole rates, and were left out.")
    if len({len(rates) for rates, _ in usable}) > 1:
        notes.append("The lines have different draft lengths. Each position uses the lines that have it.")
    samples = [Sample(rounds if rounds and weighed else 1, rates) for rates, rounds in usable]
    source = f"vLLM's log, {len(usable):,} line{'s' * (len(usable) > 1)}"
    return Acceptance(source, pooled(samples), round(sum(counts)) if weighed else None, notes)


def _rates(line: str) -> list[float] | None:
    if not (found := _RATES.search(line)):
        return None
    rates, mean = [float(rate) for rate in found[1].split(",")], _MEAN.search(line)
    ends_the_line = "Avg" not in line[found.end() :][:20]
    if ends_the_line and mean and float(mean[1]) > 1.01 + _at_most(rates):  # the last rates were cut off
        return None
    return rates if is_possible(rates) else None


def _at_most(rates: list[float]) -> float:
    """The most drafts that a mean round can have had accepted, given that each rate is rounded."""
    return sum(rate + 0.0005 for rate in rates)


def _rounds(line: str, rates: list[float]) -> float | None:
    """The line does not give them. They are its drafted tokens over the length, unless some drafts were short.

    Then they are more: its accepted tokens over those of a mean round.
    """
    if not (counts := _COUNTS.search(line)):
        return None
    accepted, drafted = map(int, counts.groups())
    return max(drafted / len(rates), accepted / _at_most(rates))


def from_metrics(text: str, name: str) -> Acceptance | None:
    """Counters run from the server's start, so of several scrapes the last counts. Engines add up."""
    matches = (_COUNTER.fullmatch(line.strip()) for line in text.split("\n"))
    counters = {(found["name"], found["labels"] or ""): float(found["value"]) for found in matches if found}
    if not counters:
        return None
    if len({model for _, labels in counters for model in _MODEL.findall(labels)}) > 1:
        raise SpecvizError(f"{name} counts the drafts of several models; keep only the lines of one model_name.")
    rounds, accepted = 0.0, defaultdict[int, float](float)
    for (counter, labels), value in counters.items():
        if counter == "drafts":
            rounds += value
        elif position := _POSITION.search(labels):
            accepted[int(position[1])] += value
    if not any(counters.values()):
        raise SpecvizError(f"{name} is from a server that has not drafted yet; send it requests, then save /metrics.")
    whole = rounds and accepted and max(accepted) == len(accepted) - 1
    rates = [accepted[position] / rounds for position in sorted(accepted)] if whole else []
    if not (rates and is_possible(rates)):
        raise SpecvizError(
            f"{name} lacks some of vllm:spec_decode_num_drafts_total and ..._accepted_tokens_per_pos_total, "
            "or they do not add up; save the whole /metrics text."
        )
    return Acceptance("vLLM's /metrics", rates, round(rounds), [_ONLY_DRAFTING])
