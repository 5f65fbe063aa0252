"""What a round of each length costs on one text: real rounds are timed, and a curve is fitted to them.

A wide pass waits for arithmetic, and a plain one for memory. A neighbour on the same core therefore slows the first and
not the second, and timing them side by side does not cancel that. Only timing for longer does.
"""

from collections.abc import Generator, Iterator
from statistics import mean, median

import numpy as np

from specviz.decoding import cost_curve
from specviz.decoding.decoder import Decoder
from specviz.decoding.graph.speculation import GraphSpeculation
from specviz.decoding.prefill import PrefixCache
from specviz.decoding.runner import Runner
from specviz.decoding.text import Text
from specviz.drafters.base import DrafterFactory
from specviz.inputs.settings import Settings
from specviz.traces.trace import Chain, DraftTable, Round

MIN_ROUNDS = cost_curve.TIMINGS_PER_SIZE * cost_curve.NUM_SIZES
LENGTHS = tuple((16 + 7 * turn) % cost_curve.NUM_SIZES for turn in range(cost_curve.NUM_SIZES))
"""Every length, in the order that they are timed. Long and short alternate, so that a slow spell favours neither."""
GRAPH_LENGTHS = (16, 0, 8, 2)
"""Where a round is one graph, each length costs a capture. The curve has no steps there, so a few will do."""


class RoundTimer:
    """Writes the text again from `start`, changing the draft length at every round. A short text is written often."""

    def __init__(
        self, runner: Runner, factory: DrafterFactory, settings: Settings, start: Text, prefix_cache: PrefixCache
    ) -> None:
        self._runner, self._factory, self._settings = runner, factory, settings
        self._start, self._prefix_cache = start, prefix_cache
        self._decoder: Decoder | None = None
        self._rounds: list[Round] = []
        self._sizes: list[int] = []
        """How many drafts each of those rounds paid for."""
        self._drafter_prefill_seconds: list[float] = []

    def catch_up(self, share: float, num_tokens: int) -> Iterator[None]:
        """Time rounds until this share of the timing is done, for a text of `num_tokens` after its first.

        The whole is at least MIN_ROUNDS rounds. It also covers all of the text, since a late round costs more.
        """
        while len(self._rounds) < share * MIN_ROUNDS or self._num_timed_tokens() < share * num_tokens:
            self._decoder = self._decoder or (yield from self._begin())
            self._time_round(self._decoder)
            if self._decoder.text.finish_reason:
                self._decoder = None  # the next one takes over its KV caches, and their graphs
            yield

    def _time_round(self, decoder: Decoder) -> None:
        is_graph = isinstance(decoder.speculation, GraphSpeculation)
        lengths = GRAPH_LENGTHS if is_graph else LENGTHS
        decoder.speculation.set_length(length := lengths[len(self._rounds) % len(lengths)])
        self._rounds.append(decoder.next_round())
        # A graph does all its work even at the end of the text, where there is no room for some of its drafts.
        self._sizes.append(length if is_graph else len(self._rounds[-1].draft_ids))

    def _num_timed_tokens(self) -> int:
        return sum(len(round_.token_ids) for round_ in self._rounds)

    def _begin(self) -> Generator[None, None, Decoder]:
        decoder = Decoder(self._runner, self._factory, self._settings, self._start.copy())
        prefix = yield from decoder.prefill(self._prefix_cache)
        self._drafter_prefill_seconds.append((yield from decoder.prefill_drafter(prefix)))
        return decoder

    def table(self, chains: list[Chain]) -> DraftTable:
        """Each round is measured in the plain steps that ran beside it, as a run's speedup is."""
        steps = [round_.plain_token_seconds or [] for round_ in self._rounds]
        plain_seconds = median(seconds for own in steps for seconds in own)
        seconds = np.array([[each.seconds, each.draft_seconds, each.verify_seconds] for each in self._rounds])
        passes = seconds / np.array([[mean(own)] for own in steps])  # [rounds, 3]
        whole, drafting, verifying = cost_curve.fit_round(self._sizes, passes * plain_seconds)
        return DraftTable(chains, whole, drafting, verifying, plain_seconds, median(self._drafter_prefill_seconds))
