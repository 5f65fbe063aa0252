"""The classic scheme: a second, smaller model drafts."""

from collections.abc import Sequence

from specviz.backends.base import Branch, Model
from specviz.backends.ops import Array, Rows
from specviz.drafters.base import NUM_CANDIDATES, Drafter, DrafterFactory, Guess, Unfit
from specviz.errors import SpecvizError
from specviz.heads.terms import GUESS_TEMPERATURE
from specviz.inputs.settings import Settings
from specviz.loading.setup import Setup

_MAX_PENDING = 64 + 16  # the most nodes that one round asks about, after the tokens that it catches up on
_MAX_UNREAD = 8  # more tokens than this are prefilled at once, and not with the next draft
_FAINTEST = 1e-3  # of the likeliest candidate's probability


class SecondModel(DrafterFactory):
    name = "model"
    label = "a smaller model"
    explanation = "A second, smaller model with the same tokenizer writes the drafts."
    rank = 60
    has_kv_cache = True

    def __init__(self, setup: Setup) -> None:
        super().__init__(setup)
        small, target = setup.draft_model, setup.target
        if small is None:
            raise Unfit("The model drafter needs a second, smaller model; load one with draft_model.")
        if not small.tokenizer.agrees_with(target.tokenizer):
            raise SpecvizError(
                f"{small.name} and {target.name} have different tokenizers; draft with a model of the same family."
            )
        self._small, self._blank = small.model, max(small.tokenizer.encode(" "), default=0)

    def drafter(self, settings: Settings, first_token: int, max_length: int) -> Drafter:
        return ModelDrafter(self._small, len(self.model.lm_head), first_token, max_length, self._blank)


class ModelDrafter:
    layer_ids = ()

    def __init__(self, model: Model, vocabulary_size: int, first_token: int, max_length: int, blank: int = 0) -> None:
        """`blank` is read in place of a token that the small model lacks."""
        self._model, self._vocabulary_size, self._blank = model, vocabulary_size, blank
        self._kv_cache = model.new_kv_cache(min(max_length, model.context) + _MAX_PENDING)
        self._unread = [first_token]
        """Committed tokens that the KV cache does not hold yet. There is always at least one."""
        self._rows: dict[Branch, int] = {}
        """Where each branch that was asked about sits among the KV cache's pending tokens."""

    def observe(self, hidden_states: Rows, tokens: Sequence[int]) -> None:
        kept = []
        if self._rows:  # drafts that proved right have been through the small model already
            branches = [tuple(tokens[:depth]) for depth in range(len(tokens))]
            kept = [self._rows[branch] for branch in branches if branch in self._rows]
            self._kv_cache.keep([*range(self._rows[()]), *kept])
            self._rows = {}
        self._unread = [*tokens[len(kept) - 1 :]] if kept else [*self._unread, *tokens]
        behind = len(self._unread) > (_MAX_UNREAD if self._kv_cache.length else 1)
        if behind and self._can_read(self._unread):
            self._kv_cache.prefill(self._known(self._unread[:-1]))
            del self._unread[:-1]

    def guess(self, branches: Sequence[Branch]) -> list[Guess | None]:
        if not self._can_read([*self._unread, *branches[0]]):
            return [None] * len(branches)
        if branches[0] == ():
            result = self._kv_cache.forward(self._known(self._unread))
            self._rows[()] = len(self._unread) - 1
        else:
            if not self._model.supports_trees and len(branches) > 1:  # follow the likeliest branch alone
                return [*self.guess(branches[:1]), *[None] * (len(branches) - 1)]
            first, parents = max(self._rows.values()) + 1, [self._rows[branch[:-1]] for branch in branches]
            result = self._kv_cache.forward(self._known([branch[-1] for branch in branches]), parents)
            self._rows.update({branch: first + i for i, branch in enumerate(branches)})
        token_ids, probs = result.logits.top(NUM_CANDIDATES, GUESS_TEMPERATURE)
        return [self._guess(token_ids[row], probs[row]) for row in range(-len(branches), 0)]

    def _guess(self, token_ids: Array, probs: Array) -> Guess | None:
        """The small model may have more spare rows in its vocabulary than the large one."""
        kept = (probs >= probs[0] * _FAINTEST) & (token_ids < self._vocabulary_size)
        return Guess(token_ids[kept], probs[kept]) if kept.any() else None

    def _can_read(self, tokens: Sequence[int]) -> bool:
        """Whether they fit the small model's context, which may be shorter than the target model's."""
        return self._kv_cache.length + len(tokens) <= self._model.context

    def _known(self, tokens: Sequence[int]) -> list[int]:
        size = len(self._model.embedding)
        return [token if token < size else self._blank for token in tokens]
