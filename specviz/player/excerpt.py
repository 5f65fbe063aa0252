"""The part of a trace that may be posted: what the compact player draws, and nothing that its prompt line leaves out.

Every field is copied by name, so one that is added to traces stays out until it is listed here.

A drafter or the model can spell a system prompt or an earlier turn in any tokens, copied or not, so searching drafts
for that text would miss some. A run with such text therefore keeps only the tokens of its answer. Every other draft,
and each choice that the model made after a wrong one, becomes a mask with a negative id. Rounds keep their shape and
their times, so every count and speedup stays as it was.
"""

import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

Record = dict[str, Any]

MASK = "•••"
PROMPT_CHARACTERS = 2000  # the stage shows one line of it

_TRACE = "hardware", "dtype", "first_text", "finish_reason", "token_ids"
_DRAFTING = "drafter", "draft_length", "tree", "max_new_tokens", "baseline", "raw"
_SAMPLING = "temperature", "top_k", "top_p", "repetition_penalty", "seed", "rule"
_TEMPLATE_INPUTS = "system", "chat_template_kwargs"
_ROUND = "draft_length", "draft_parents", "num_accepted", "accepted", "token_ids", "texts", "matches_plain"
_ROUND_MAKING = "device", "tree", "drafter", "replanned"
_TIMES = "seconds", "draft_seconds", "verify_seconds", "plain_seconds", "plain_token_seconds", "drafter_prefill_seconds"
_ROOT = -1  # the parent of a round's first drafts
_MASKED_CHOICE = -1  # masked drafts count down from the next id, since a tree's are told apart by theirs


def has_hidden_text(trace: Record) -> bool:
    """Whether the model read any text of the user's that the excerpt does not hold."""
    return (
        any(trace["settings"].get(name) for name in _TEMPLATE_INPUTS)
        or trace.get("messages") not in (None, [{"role": "user", "content": trace["prompt"]}])
        or len(trace["prompt"]) > PROMPT_CHARACTERS
    )


def of(trace: Record) -> Record:
    """The excerpt of a trace's dict. It has the trace's own field names, so the player reads both alike."""
    settings, table, masked = trace["settings"], trace.get("draft_table"), has_hidden_text(trace)
    return {
        **_only(trace, _TRACE),
        "model": re.split(r"[\\/]", trace["model"].rstrip("\\/"))[-1],  # a folder's path may name its owner
        "settings": _only(settings, _DRAFTING + _SAMPLING) | {key: bool(settings.get(key)) for key in _TEMPLATE_INPUTS},
        "prompt": trace["prompt"][:PROMPT_CHARACTERS],
        "messages": [{} for _ in trace.get("messages") or ()] or None,  # the stage only counts them
        "rounds": [_round(round_, masked) for round_ in trace["rounds"]],
        "draft_table": table and _table(table, trace["token_ids"], masked),
    }


def _only(record: Record, names: Iterable[str]) -> Record:
    return {name: record[name] for name in names if name in record}


def _round(round_: Record, masked: bool) -> Record:
    divergence = round_.get("divergence")
    committed = dict(zip([_ROOT, *round_["accepted"]], round_["token_ids"], strict=False))
    return {
        **_only(round_, _ROUND + _ROUND_MAKING + _TIMES),
        "divergence": divergence and _only(divergence, ("position", "margin")),
        **_drafts(round_, round_["draft_parents"], committed if masked else None),
    }


def _table(table: Record, token_ids: Sequence[int], masked: bool) -> Record:
    chains = []
    for start, chain in enumerate(table["chains"], 1):
        committed = dict(enumerate(token_ids[start : start + chain["num_accepted"] + 1], _ROOT))
        parents = range(_ROOT, len(chain["draft_ids"]) - 1)
        drafts = _drafts(chain, parents, committed if masked else None)
        chains.append({**_only(chain, ("num_accepted", "auto_length")), **drafts})
    return {**_only(table, _TIMES), "chains": chains}


def _drafts(record: Record, parents: Sequence[int], committed: Mapping[int, int] | None) -> Record:
    """The drafts of a round or of a table's chain, and the model's choice after each.

    `committed` maps the root and each accepted draft to the answer's next token, and all other tokens are masked.
    With None, none is.
    """

    def shown(parent: int, token: int, text: str, stand_in: int) -> Record:
        if committed is None or committed.get(parent) == token:
            return {"id": token, "text": text}
        return {"id": stand_in, "text": f" {MASK}"}

    real_ids = record["draft_ids"]
    drafts = [
        shown(parent, real_ids[index], record["draft_texts"][index], _MASKED_CHOICE - 1 - index)
        for index, parent in enumerate(parents)
    ]
    is_tree = any(parent != index - 1 for index, parent in enumerate(parents))

    def position(parent: int, seen: Record) -> Record:
        candidates = {candidate["id"]: candidate for candidate in seen["candidates"]}
        choice = shown(parent, seen["choice"], candidates.get(seen["choice"], {}).get("text", ""), _MASKED_CHOICE)
        # A tree is pruned by how likely its drafts are. A chain needs only the model's choices.
        ranked = [
            {**drafts[index], "draft": candidates[token]["draft"]}
            for index, token in enumerate(real_ids)
            if is_tree and parents[index] == parent and token in candidates
        ]
        return {"choice": choice["id"], "candidates": [*ranked, choice]}

    return {
        "draft_ids": [draft["id"] for draft in drafts],
        "draft_texts": [draft["text"] for draft in drafts],
        "draft_sources": [source and {} for source in record["draft_sources"]],  # only whether each is a copy
        "positions": [seen and position(parent, seen) for parent, seen in enumerate(record["positions"], _ROOT)],
    }
