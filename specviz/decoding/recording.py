"""Turning a round's outcome into its record. This is work for display: it runs outside both clocks."""

from __future__ import annotations

from collections.abc import Sequence

from specviz.decoding.draft import ROOT, Draft, branches
from specviz.decoding.round import Outcome
from specviz.decoding.rules import Choice, draft_probs
from specviz.decoding.timing import PlainStretch, Stopwatch
from specviz.models.sampling import Sampler
from specviz.models.tokenizer import Tokenizer, shared_length
from specviz.trace import Candidate, Position, Round, Source

_SHOWN = 4  # candidates of each of drafter, model and residual
_SEARCHED = 20  # of the model's likeliest; the residual's are among them, since a guess has at most 16 candidates
_SOURCE_CONTEXT = 8


class Recorder:
    def __init__(self, tokenizer: Tokenizer, sampler: Sampler, prompt: Sequence[int], device: str) -> None:
        self._tokenizer, self._sampler, self._device = tokenizer, sampler, device
        # The chat template's own words, before and after the user's, are no use as the context of a copy.
        opening, closing = (shared_length(prompt[::way], tokenizer.template[::way]) for way in (1, -1))
        self._edges = 0, opening, len(prompt) - closing, len(prompt)

    def record(
        self, text: Sequence[int], outcome: Outcome, texts: list[str], watch: Stopwatch, plain: PlainStretch | None,
        drafter_prefill_seconds: float,
    ) -> Round:  # fmt: skip
        """`text` is the prompt and all the new tokens, this round's included. `texts` spells this round's."""
        drafts, tokens = outcome.drafts, [choice.token for choice in outcome.choices]
        before = list(text[: len(text) - len(tokens)])
        return Round(
            draft_length=self._sampler.settings.draft_length,
            draft_ids=[draft.token for draft in drafts],
            draft_parents=[draft.parent for draft in drafts],
            num_accepted=len(outcome.accepted),
            token_ids=tokens,
            seconds=watch.total + drafter_prefill_seconds,
            plain_seconds=sum(plain.seconds) if plain else None,
            accepted=outcome.accepted,
            texts=texts,
            draft_texts=[self._tokenizer.label(draft.token) for draft in drafts],
            draft_sources=[self._source(draft, before) for draft in drafts],
            positions=self._positions(before, outcome),
            draft_seconds=watch.laps["draft"],
            verify_seconds=watch.laps["verify"],
            plain_token_seconds=plain.seconds if plain else None,
            matches_plain=plain.matches if plain else None,
            divergence=plain.divergence if plain else None,
            drafter_prefill_seconds=drafter_prefill_seconds,
            device=self._device,
            tree=self._sampler.settings.tree,
        )

    def _positions(self, text: list[int], outcome: Outcome) -> list[Position | None]:
        rows = range(ROOT, len(outcome.drafts))
        choices = dict(zip([ROOT, *outcome.accepted], outcome.choices, strict=False))
        offered = [[draft for draft in outcome.drafts if draft.parent == row] for row in rows]
        wanted = [
            [*([choices[row].token] if row in choices else []), *(own[0].guess.token_ids.tolist() if own else [])]
            for row, own in zip(rows, offered, strict=True)
        ]
        chances = outcome.logits.chances(self._sampler, text, branches(outcome.drafts), wanted, _SEARCHED)
        return [
            self._position(chances[row + 1], offered[row + 1], choices.get(row)) if wanted[row + 1] else None
            for row in rows
        ]

    def _position(self, model: dict[int, float], offered: list[Draft], choice: Choice | None) -> Position:
        drafted: dict[int, float] = {}
        if offered:
            guess = offered[0].guess
            probs = guess.probs if self._sampler.greedy else draft_probs(self._sampler, guess)
            drafted = dict(zip(guess.token_ids.tolist(), probs.tolist(), strict=True))
        residual: dict[int, float] = {}
        if choice and choice.draw is not None and choice.token != offered[0].token:
            total = max(1 - sum(min(model[token], prob) for token, prob in drafted.items()), 1e-9)
            residual = {token: min(max(prob - drafted.get(token, 0), 0) / total, 1) for token, prob in model.items()}
        shown = _likeliest(model)
        chosen = choice.token if choice else shown[0]
        shown += [chosen, *(draft.token for draft in offered), *list(drafted)[:_SHOWN], *_likeliest(residual)]
        candidates = [
            Candidate(
                token, self._tokenizer.label(token), _short(model[token]), _short(drafted.get(token, 0)),
                _short(residual[token]) if residual else None,
            )
            for token in dict.fromkeys(shown)
        ]  # fmt: skip
        return Position(chosen, candidates, choice.draw if choice else None)

    def _source(self, draft: Draft, text: list[int]) -> Source | None:
        if (position := draft.guess.source_of(draft.token)) is None:
            return None
        part = sum(edge <= position for edge in self._edges[1:])  # of: template, the user's words, template, answer
        start = max(position - _SOURCE_CONTEXT, self._edges[part]) if part % 2 else position
        return Source(position, self._tokenizer.excerpt(text[start:position]))


def _likeliest(probs: dict[int, float]) -> list[int]:
    """Those under a thousandth of the likeliest are left out."""
    ranked = sorted(probs, key=lambda token: -probs[token])[:_SHOWN]
    return [token for token in ranked if not probs[token] < probs[ranked[0]] * 1e-3]


def _short(probability: float) -> float:
    return float(f"{probability:.4g}")
