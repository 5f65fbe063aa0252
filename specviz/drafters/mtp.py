"""The multi-token layers that a checkpoint was trained with draft (DeepSeek-V3, GLM, Qwen3.5).

Each layer makes one draft. The last one then drafts further by running again on its own output.
"""

from collections.abc import Sequence

import numpy as np

from specviz.backends.base import LAST, Branch
from specviz.backends.ops import Array, Rows
from specviz.drafters.base import Drafter, DrafterFactory, Guess, Unfit
from specviz.drafters.published import guesses, likeliest
from specviz.errors import first_line
from specviz.inputs.settings import Settings
from specviz.loading.setup import Setup


class Mtp(DrafterFactory):
    name = "mtp"
    label = "the model’s multi-token layer"
    explanation = "A layer that was trained along with the model guesses each next token from the one before."
    rank = 30
    typical_cost = 0.15
    layer_ids = (LAST,)

    def __init__(self, setup: Setup) -> None:
        super().__init__(setup)
        try:
            from specviz.heads import mtp  # which needs transformers' own classes for them

            if layers := mtp.find(setup.target):
                self.layers = layers
                self._try_every_layer()
        except Exception as error:  # each architecture fails in its own way, and the model can still run without them
            raise Unfit(f"The multi-token layers of {setup.target.name} cannot run ({first_line(error)}).") from error
        if not layers:
            raise Unfit(f"{setup.target.name} comes with no multi-token layers that specviz knows.")

    def _try_every_layer(self) -> None:
        """Draft once with every layer, so that one which cannot run fails at load."""
        drafter = MtpDrafter(self)
        hidden_states = self.model.new_kv_cache(2).prefill([0, 0], self.layer_ids).hidden_states
        for _ in range(2):
            drafter.observe(hidden_states, [0, 0])
            for depth in range(self.layers.count + 1):
                drafter.guess([(0,) * depth])

    def drafter(self, settings: Settings, first_token: int, max_length: int) -> Drafter:
        return MtpDrafter(self)


class MtpDrafter:
    def __init__(self, factory: Mtp) -> None:
        self.layer_ids, self._layers, self._ops = factory.layer_ids, factory.layers, factory.model.ops
        self._kv_cache = factory.layers.new_kv_cache()
        self._tokens: list[int] = []
        """The text, but for its first token."""
        self._newest: list[list[Rows]] = [[] for _ in range(factory.layers.count)]
        """Each layer's last output, if it has one. The next layer cannot read it until it has a further token."""
        self._pending = [0] * factory.layers.count
        """How many slots of each layer's KV cache depend on drafts."""
        self._outputs: dict[Branch, Rows] = {}

    def observe(self, hidden_states: Rows, tokens: Sequence[int]) -> None:
        self._tokens += tokens
        x, end = hidden_states[:, 0], len(self._tokens)
        for index, layer in enumerate(self._kv_cache.layers):
            if self._newest[index] or self._pending[index]:
                layer.crop(-self._pending[index])
            if len(x):
                start = end - len(x)
                outputs = self._layers.run(index, self._kv_cache, x, self._tokens[start:], range(start + 1, end + 1))
                x, self._newest[index] = self._ops.join([*self._newest[index], outputs], 0)[:-1], [outputs[-1:]]
        self._pending, self._outputs = [0] * self._layers.count, {(): self._newest[0][0]}

    def guess(self, branches: Sequence[Branch]) -> list[Guess | None]:
        if not self._layers.supports_trees and len(branches) > 1:  # follow the likeliest branch alone
            return [*self.guess(branches[:1]), *[None] * (len(branches) - 1)]
        if branches[0] and self._layers.supports_trees:
            self._grow_tree(branches)
        elif branches[0]:
            self._grow_chain(branches[0])
        outputs = self._ops.join([self._outputs[branch][-1:] for branch in branches], 0)
        return guesses(self._ops, likeliest(self._ops, self._layers.logits(outputs)))

    def _grow_chain(self, branch: Branch) -> None:
        """A layer's first turn in a round also catches up on the places that needed the earlier drafts."""
        depth, parent = len(branch), self._outputs[branch[:-1]]
        first_turn, index = depth < self._layers.count, min(depth, self._layers.count - 1)
        x, end = parent if first_turn else parent[-1:], len(self._tokens) + depth + 1
        outputs = self._layers.run(index, self._kv_cache, x, branch[-len(x) :], range(end - len(x), end))
        self._pending[index] += len(x)
        self._outputs[branch] = self._ops.join([*self._newest[index], outputs], 0)

    def _grow_tree(self, branches: Sequence[Branch]) -> None:
        x = self._ops.join([self._outputs[branch[:-1]] for branch in branches], 0)
        tokens, positions = [branch[-1] for branch in branches], [len(self._tokens) + len(branches[0])] * len(x)
        outputs = self._layers.run(0, self._kv_cache, x, tokens, positions, self._attention_mask(branches))
        self._pending[0] += len(x)
        self._outputs.update({branch: outputs[row : row + 1] for row, branch in enumerate(branches)})

    def _attention_mask(self, branches: Sequence[Branch]) -> Array:
        """A branch sees the text, its ancestors and itself. Drafts hold their slots in the order that they came."""
        drafts = [*filter(None, self._outputs), *branches]
        own = [[branch[: len(draft)] == draft for draft in drafts] for branch in branches]
        return np.pad(own, ((0, 0), (len(self._tokens), 0)), constant_values=True)
