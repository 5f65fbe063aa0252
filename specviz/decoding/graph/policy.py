"""Which of a few captured shapes the next round should have."""

from collections.abc import Mapping, Sequence

from specviz.decoding.graph.beam import TreeShape

TREES = (TreeShape(2, 8, 16), TreeShape(4, 8, 32), TreeShape(7, 8, 48), TreeShape(12, 4, 48))
CHAINS = tuple(map(TreeShape.chain, (2, 4, 7, 12)))


class ShapePolicy:
    """Picks the tree shape that should give the most tokens a second, from recent acceptance and recent times."""

    _DECAY = 0.9  # what is left of a round's weight after each further round
    _PRIOR_CHANCE, _PRIOR_ROUNDS = 0.7, 2  # of a first draft standing; each deeper one starts from the one before
    _STALL = 2  # a round that takes this many times too long was probably interrupted, and counts as no longer

    def __init__(self, shapes: Sequence[TreeShape], level_cost: float) -> None:
        """`level_cost` is the first estimate of drafting one level, in verifying passes."""
        self._shapes, self._level_cost = shapes, level_cost
        deepest = max(shape.depth for shape in shapes)
        self._tried, self._stood = [0.0] * deepest, [0.0] * deepest

    def choose(self) -> TreeShape:
        """On a GPU a pass costs about the same for each shape, so only depth is weighed."""
        chance, path_prob, tokens = self._PRIOR_CHANCE, 1.0, [1.0]
        for tried, stood in zip(self._tried, self._stood, strict=True):
            chance = (stood + chance * self._PRIOR_ROUNDS) / (tried + self._PRIOR_ROUNDS)
            path_prob *= chance
            tokens.append(tokens[-1] + path_prob)
        return max(self._shapes, key=lambda shape: tokens[shape.depth] / (1 + shape.depth * self._level_cost))

    def learn(self, shape: TreeShape, num_accepted: int, seconds: Mapping[str, float]) -> None:
        for depth in range(len(self._tried)):
            self._tried[depth] = self._tried[depth] * self._DECAY + (depth <= num_accepted and depth < shape.depth)
            self._stood[depth] = self._stood[depth] * self._DECAY + (depth < num_accepted)
        if shape.depth:
            measured = seconds["draft"] / shape.depth / (seconds["verify"] + seconds["keep"])
            self._level_cost += (1 - self._DECAY) * (min(measured, self._STALL * self._level_cost) - self._level_cost)
