"""Turning a round's outcome into its record. This is work for display: it runs outside both clocks."""

from collections.abc import Mapping

from specviz.backends.base import Model, shared_length
from specviz.backends.sampling import Sampler
from specviz.decoding.draft import ROOT, Draft, branches
from specviz.decoding.round import Outcome
from specviz.decoding.rules import Choice, draft_probs
from specviz.decoding.text import Text
from specviz.decoding.timing import PlainStretch
from specviz.loading.setup import LoadedModel
from specviz.loading.tokenizer import Detokenizer
from specviz.traces.trace import Candidate, Chain, ModelShape, Origin, Position, Round, Source

_SHOWN = 4  # candidates of each of drafter, model and residual
_SEARCHED = 20  # of the model's likeliest; the residual's are among them, since a guess has at most 16 candidates
_SOURCE_CONTEXT = 8  # tokens
_ORIGINS: tuple[Origin, ...] = ("template", "prompt", "template", "answer")


def shape_of(model: Model) -> ModelShape:
    return ModelShape(
        num_layers=model.num_layers,
        width=model.lm_head.shape[1],
        vocab_size=len(model.lm_head),
        layer_bytes=model.layer_bytes,
        lm_head_bytes=model.lm_head_bytes,
        kv_bytes_per_token=model.kv_bytes_per_token,
    )


class Recorder:
    """Turns each round's `Outcome` into the `Round` that a trace holds. One recorder follows one text."""

    def __init__(self, target: LoadedModel, sampler: Sampler, text: Text) -> None:
        self._tokenizer, self._sampler, self._device = target.tokenizer, sampler, str(target.model.device)
        self._detokenizer = Detokenizer(target.tokenizer)
        self._detokenizer.add(text.new_tokens, final=False)
        # The chat template's own words, before and after the user's, are no use as the context of a copy.
        prompt, template = text.prompt, target.tokenizer.template
        opening, closing = shared_length(prompt, template), shared_length(prompt[::-1], template[::-1])
        self._edges = 0, opening, len(prompt) - closing, len(prompt)

    def record(
        self,
        text: Text,
        outcome: Outcome,
        seconds: Mapping[str, float],
        plain: PlainStretch | None,
        drafter_prefill_seconds: float,
    ) -> Round:
        """`text` includes this round's tokens. Only one round of a run is charged for the drafter's prefill."""
        drafts, tokens, settings = outcome.drafts, [choice.token for choice in outcome.choices], self._sampler.settings
        before = text.tokens[: -len(tokens)]
        return Round(
            draft_length=settings.draft_length,
            draft_ids=[draft.token for draft in drafts],
            draft_parents=[draft.parent for draft in drafts],
            num_accepted=len(outcome.accepted),
            token_ids=tokens,
            seconds=sum(seconds.values()) + drafter_prefill_seconds,
            plain_seconds=sum(plain.seconds) if plain else None,
            accepted=outcome.accepted,
            texts=self._detokenizer.add(tokens, final=bool(text.finish_reason)),
            draft_texts=[self._tokenizer.label(draft.token) for draft in drafts],
            draft_sources=[self._source(draft, before) for draft in drafts],
            positions=self._positions(before, outcome),
            draft_seconds=seconds["draft"],
            verify_seconds=seconds["verify"],
            plain_token_seconds=plain.seconds if plain else None,
            matches_plain=plain.matches if plain else None,
            divergence=plain.divergence if plain else None,
            drafter_prefill_seconds=drafter_prefill_seconds,
            device=self._device,
            tree=settings.tree,
            drafter=settings.drafter,
        )

    def chain(self, text: list[int], outcome: Outcome, auto_length: int) -> Chain:
        """For a tunable run's table. Past the first rejection, the model's choice alone is kept."""
        drafts, positions = outcome.drafts, self._positions(text, outcome)
        for row, position in enumerate(positions):
            if position and row > len(outcome.accepted):
                chosen = [candidate for candidate in position.candidates if candidate.id == position.choice]
                positions[row] = Position(position.choice, chosen)
        return Chain(
            draft_ids=[draft.token for draft in drafts],
            draft_texts=[self._tokenizer.label(draft.token) for draft in drafts],
            draft_sources=[self._source(draft, text) for draft in drafts],
            positions=positions,
            num_accepted=len(outcome.accepted),
            auto_length=auto_length,
        )

    def _positions(self, text: list[int], outcome: Outcome) -> list[Position | None]:
        rows = range(ROOT, len(outcome.drafts))
        choices = dict(zip([ROOT, *outcome.accepted], outcome.choices, strict=False))
        offered = [[draft for draft in outcome.drafts if draft.parent == row] for row in rows]
        wanted = [[choices[row].token] if row in choices else [] for row in rows]
        for own, drafts in zip(wanted, offered, strict=True):
            own += [*drafts[0].guess.token_ids.tolist(), *(draft.token for draft in drafts)] if drafts else []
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
                id=token,
                text=self._tokenizer.label(token),
                model=_short(model[token]),
                draft=_short(drafted.get(token, 0)),
                residual=_short(residual[token]) if residual else None,
            )
            for token in dict.fromkeys(shown)
        ]
        return Position(chosen, candidates, choice.draw if choice else None)

    def _source(self, draft: Draft, text: list[int]) -> Source | None:
        if (position := draft.guess.source_of(draft.token)) is None:
            return None
        part = sum(edge <= position for edge in self._edges[1:])
        origin = _ORIGINS[part]
        start = position if origin == "template" else max(position - _SOURCE_CONTEXT, self._edges[part])
        return Source(position, self._tokenizer.excerpt(text[start:position]), origin)


def _likeliest(probs: dict[int, float]) -> list[int]:
    """The likeliest tokens, leaving out any with under a thousandth of the best one's probability."""
    ranked = sorted(probs, key=lambda token: -probs[token])[:_SHOWN]
    return [token for token in ranked if not probs[token] < probs[ranked[0]] * 1e-3]


def _short(probability: float) -> float:
    return float(f"{probability:.4g}")
