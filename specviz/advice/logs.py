"""Acceptance from vLLM's or llama.cpp's log, which a terminal may have coloured and wrapped at any character."""

import re
from dataclasses import replace
from itertools import pairwise

from specviz.advice.acceptance import FEW_ROUNDS, Acceptance, Sample, is_possible, of_server
from specviz.errors import SpecvizError
from specviz.inputs.prompt_files.contents import counted


def _wrapped(words: str) -> str:
    """A pattern for these words, wherever a line break falls in them."""
    return r"\s*+".join(words.replace(" ", ""))


_MARKS = {"vLLM": _wrapped("SpecDecoding metrics:"), "llama.cpp": _wrapped("draft acceptance =")}
_COLOUR = re.compile(r"\x1b\s*+\[[\d;\s]*+[A-Za-z]")
_LEVEL = re.compile(f"{_wrapped('INFO')}|{_wrapped('slot')}")
_POD = re.compile(r"\[pod/[^\]]*\]")
_TIME = re.compile(r"\d[\d:.,TZ/+-]{5,}|\b\d+:")
# These three are matched against a record with all its white space removed.
_RATES = re.compile(r"(?:Per-positionacceptancerate:|rateperposition=|accperpos=)[\[(]?((?:,?[01]\.\d{1,3})++)")
_MEAN = re.compile(r"[Mm]ean(?:acceptancelength|len)[:=](\d{1,4}\.\d\d?)")
_COUNTS = re.compile(r"(?:Accepted:|\()(\d{1,15})(?:tokens,Drafted:|accepted/)(\d{1,15})(?:tokens|generated)")
_RATE_ROUNDING, _MEAN_ROUNDING = 0.0005, 0.01
_LONGEST_PREFIX = 300  # characters


def from_log(text: str, name: str) -> Acceptance | None:
    """Each record covers its own seconds, or its own request, so the records add up."""
    text = _COLOUR.sub("", text)
    server = next((server for server, mark in _MARKS.items() if re.search(mark, text)), None)
    if server is None:
        return None
    pieces = re.split(_MARKS[server], text)
    samples, lost = [], list[float | None]()  # for each record that is lost, its drafted tokens, if they can be read
    for before, piece in pairwise(pieces):
        record = "".join(piece.split())
        counts = _COUNTS.search(record)
        if sample := counts and _sample(record, int(counts[1]), int(counts[2])):
            samples.append(replace(sample, origin=_origin(before[-_LONGEST_PREFIX:])))
        elif not counts or int(counts[2]):
            lost.append(int(counts[2]) if counts else None)
    lost += [None] * len(_RATES.findall("".join(pieces[0].split())))  # the copy began in mid-record
    if not samples and server == "llama.cpp" and not re.search("perpos", "".join(text.split())):
        raise SpecvizError(
            f"{name} has llama.cpp's totals but no `acc per pos` lines, which it prints only at trace verbosity; "
            "start llama-server with --log-verbosity 4, or with --metrics and give the /metrics text."
        )
    if not samples:
        raise SpecvizError(
            f"{name} has no line of {server}'s with whole, falling rates by position that add up to its totals; copy "
            "the lines to their ends (`Per-position acceptance rate`, `acc per pos`), or give the /metrics text."
        )
    drafted, damage = [sample.drafted for sample in samples], f"{len(lost)} of {len(lost) + len(samples)} lines"
    largest, rounds = max(drafted), sum(sample.rounds for sample in samples)
    if lost and (sum(each or largest for each in lost) > sum(drafted) or rounds < FEW_ROUNDS):
        raise SpecvizError(f"In {name}, {damage} are cut or do not add up, which leaves too little; copy them again.")
    notes = [f"{damage} were cut or did not add up, and were left out."] if lost else []
    return of_server(f"{server}'s log, {counted(len(samples), 'line')}", samples, notes, name)


def _sample(record: str, accepted: int, drafted: int) -> Sample | None:
    """None unless the rates are whole, and agree with the record's mean length and its token counts."""
    listed, mean = _RATES.search(record), _MEAN.search(record)
    if not (listed and mean and drafted):
        return None
    rates = [float(rate) for rate in re.findall(r"[01]\.\d{1,3}", listed[1])]
    total, rounding = sum(rates), _RATE_ROUNDING * len(rates)
    fewest_rounds = drafted / len(rates)  # if every draft was of full length
    # An early vLLM leaves the bonus token out of its mean.
    mean_fits = any(abs(float(mean[1]) - bonus - total) <= _MEAN_ROUNDING + rounding for bonus in (1, 0))
    counts_fit = fewest_rounds * (total - rounding) - 1 <= accepted <= drafted * (total + rounding) + 1
    if not (is_possible(rates) and mean_fits and counts_fit):
        return None
    return Sample(max(fewest_rounds, accepted / (total + rounding)), rates, drafted)


def _origin(before: str) -> str:
    """Which server wrote a record: whatever stands before the log level on its line, less any time."""
    levels = list(_LEVEL.finditer(before))
    prefix = before[: levels[-1].start()] if levels else ""
    pods = _POD.findall("".join(prefix.split()))
    return pods[-1] if pods else " ".join(_TIME.sub("", prefix.rpartition("\n")[2]).split())
