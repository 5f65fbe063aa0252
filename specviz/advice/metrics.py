"""Acceptance from the counters that vLLM and llama.cpp serve at /metrics. Both call a round a draft."""

import re
from collections import defaultdict

from specviz.advice.acceptance import Acceptance, Sample, is_possible, of_server
from specviz.errors import SpecvizError

_COUNTER = re.compile(
    r"(vllm|llamacpp)[:_]spec_decode_num_(drafts_created|drafts|draft_tokens|accepted_tokens(?:_per_pos)?)(?:_total)?"
    r"(?:\{([^{}]*+)\})? *+(\d{1,18}(?:\.\d++)?(?:[eE]\+?\d\d?)?)"
)
_LABEL = re.compile(r'\b(\w++)="([^"]*+)"')
_DRIFT = 0.02  # of the rounds; a server's counters are not read at one instant


def from_metrics(text: str, name: str) -> Acceptance | None:
    """Engines and replicas add up. Line breaks are removed first, since a terminal may have added some."""
    found = _COUNTER.findall(text.replace("\n", ""))
    if not found:
        return None
    series = defaultdict[frozenset[tuple[str, str]], dict[str, list[float]]](dict)
    for _, counter, listed, value in found:
        labels = dict(_LABEL.findall(listed))
        key = labels.pop("position", counter)
        series[frozenset(labels.items())].setdefault(key, []).append(float(value))
    if len({dict(labels).get("model_name") for labels in series}) > 1:
        raise SpecvizError(f"{name} counts the drafts of several models; keep only the lines of one model_name.")
    readings = [reading for values in series.values() for reading in _readings(values, name)]
    samples = [_sample(each, name) for each in readings if any(each[key] for key in each if key in ("drafts", "0"))]
    if not samples:
        raise SpecvizError(f"{name} is from a server that has not drafted yet; send it requests, then save /metrics.")
    repeated = "Repeated counters were added up, as replicas'. Of several readings of one server, keep only the last."
    server = "vLLM" if found[0][0] == "vllm" else "llama.cpp"
    return of_server(f"{server}'s /metrics", samples, [repeated] if len(readings) > len(series) else [], name)


def _readings(values: dict[str, list[float]], name: str) -> list[dict[str, float]]:
    """Counters that come again are a replica's, unless they started at the same time and have not fallen."""
    if len(set(map(len, values.values()))) > 1:
        raise SpecvizError(f"{name} mixes draft lengths, or part of it is cut; give the whole /metrics of one length.")
    readings: dict[object, dict[str, float]] = {}
    for index, numbers in enumerate(zip(*values.values(), strict=True)):
        reading = dict(zip(values, numbers, strict=True))
        started = ("started", reading["drafts_created"]) if "drafts_created" in reading else index
        has_fallen = any(reading[key] < earlier for key, earlier in readings.get(started, {}).items())
        readings[index if has_fallen else started] = reading
    return list(readings.values())


def _sample(counters: dict[str, float], name: str) -> Sample:
    """`counters` are one engine's, by name or by the number of their position."""
    rounds, length = counters.get("drafts", 0), sum(key.isdigit() for key in counters)
    accepted = [counters.get(str(position), -1) for position in range(length)]
    rates = [count / rounds for count in accepted] if rounds else []
    surplus = counters.get("accepted_tokens", sum(accepted)) - sum(accepted)
    if not (rates and is_possible(rates) and abs(surplus) <= _DRIFT * rounds):
        raise SpecvizError(
            f"{name} lacks some of spec_decode_num_drafts_total and ..._accepted_tokens_per_pos_total, "
            "or they do not add up; save the whole /metrics text."
        )
    drafted = counters.get("draft_tokens", 0)
    return Sample(rounds, rates, drafted if drafted >= rounds else rounds * length)
