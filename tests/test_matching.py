"""Suffix matches are what their definition says, wherever they are worked out."""

import numpy as np
import torch
from hypothesis import example, given
from hypothesis import strategies as st

from specviz.backends.base import shared_length
from specviz.backends.tuned import chained_head
from specviz.decoding.graph.matching import BeamMatches
from specviz.heads.matching import SuffixMatches
from specviz.heads.terms import MAX_MATCH, UNSEEN
from specviz.training.loss import match_lengths_by_row

pieces = st.lists(st.sampled_from([1, 1, 1, 1, 2]), min_size=1, max_size=12)


def by_definition(text, branch=()):
    """For each position that has a follower."""
    backwards = [*text, *branch][::-1]
    return [min(shared_length(text[position::-1], backwards), MAX_MATCH) for position in range(len(text) - 1)]


def test_the_definition():
    assert by_definition([1, 2, 3, 1, 2, 3, 1, 2]) == [0, 2, 0, 0, 5, 0, 0]


@given(st.lists(pieces, min_size=1, max_size=5), pieces.map(tuple))
@example([[1] * 12], (1, 1))
def test_drafters_training_the_compiled_step_and_the_graph_round_agree(growth, branch):
    text, matches = [1], SuffixMatches(1)
    for piece in growth:
        text += piece
        matches.extend(piece)
        assert matches.lengths(()).tolist() == by_definition(text)
    last, drafted = torch.tensor([len(text) - 1]), by_definition(text, branch)
    assert matches.lengths(branch).tolist() == drafted
    assert chained_head.match_lengths(np.array(text), np.array([branch]), MAX_MATCH).tolist() == [drafted]

    slots = torch.tensor([*text, 1, 2])  # what lies past the end is left over from drafts
    in_training = match_lengths_by_row(slots[None], last)
    assert (in_training.dtype, in_training[0, :last].tolist()) == (torch.uint8, by_definition(text))

    beam = BeamMatches(torch.arange(len(slots)))
    lengths, seen_text = beam.of_text(slots, last)
    assert lengths.tolist() == [by_definition(text) + [UNSEEN] * 3]
    for token in branch:
        lengths = beam.extend(lengths, torch.tensor([0]), torch.tensor([token]), seen_text)
    assert lengths.tolist() == [drafted + [UNSEEN] * 3]
