"""A draft table's costs are fitted: they never fall with length, ignore stalls, and keep a kernel's real steps."""

import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from specviz.decoding import cost_curve
from specviz.player.resources import RECORDINGS

LENGTHS = np.arange(cost_curve.NUM_SIZES)
SIZES = np.tile(LENGTHS, cost_curve.TIMINGS_PER_SIZE)
TILED = 0.01 * (1 + 0.05 * LENGTHS + 0.4 * (LENGTHS // 6))
"""A kernel whose tile takes six rows."""
STOCK = 0.05 * np.array([1, 1.6, 1.9, *(2.1 + 0.03 * np.arange(14))])
"""torch's own products, where the second row costs most."""


def assert_sound(whole, drafting, verifying):
    for costs in whole, drafting, verifying:
        assert costs == sorted(costs)
        assert (len(costs), costs[0] >= 0) == (17, True)
    assert all(first + second <= both for both, first, second in zip(whole, drafting, verifying, strict=True))


@pytest.mark.parametrize("true", [TILED, STOCK], ids=["tiled", "stock"])
def test_real_steps_are_kept(true):
    assert cost_curve.fit(SIZES, true[SIZES]) == pytest.approx(true, rel=0.002)


def test_a_size_whose_every_timing_stalled_takes_its_cost_from_its_neighbours():
    assert cost_curve.fit(SIZES, TILED[SIZES] * np.where(SIZES == 9, 3, 1)) == pytest.approx(TILED, rel=0.02)


def test_on_noisy_timings_the_fit_is_nearer_the_truth_than_each_sizes_median():
    rng, fitted, medians = np.random.default_rng(0), [], []
    for _ in range(20):
        seconds = TILED[SIZES] * rng.lognormal(0, 0.05, len(SIZES)) * rng.choice([1, 2], len(SIZES), p=[0.9, 0.1])
        fitted.append(abs(cost_curve.fit(SIZES, seconds) / TILED - 1))
        medians.append(abs(np.median(seconds.reshape(-1, len(LENGTHS)), 0) / TILED - 1))
    assert np.mean(fitted) < np.mean(medians)
    assert np.max(fitted) < 0.2 < np.max(medians)


def test_long_rounds_that_are_often_somewhat_slow_cost_their_mean():
    """A neighbour on the core, for two of every five timings. It slows arithmetic, of which a long round has more."""
    slowed = TILED[SIZES] * (1 + 0.03 * SIZES * (np.arange(len(SIZES)) // len(LENGTHS) < 2))
    means = slowed.reshape(-1, len(LENGTHS)).mean(0)
    assert cost_curve.fit(SIZES, slowed) == pytest.approx(means, rel=0.01)
    assert means[16] > 1.15 * TILED[16]


def test_sizes_that_were_never_timed_lie_on_a_line_through_the_others():
    sizes = [0, 4, 8] * 5
    assert cost_curve.fit(sizes, [1 + 0.1 * size for size in sizes]) == pytest.approx(1 + 0.1 * LENGTHS, rel=0.02)
    assert cost_curve.fit([0] * 3, [1, 2, 9]) == pytest.approx([2] * 17, rel=0.01)


@given(st.lists(st.tuples(st.integers(0, 16), *[st.just(0) | st.floats(1e-6, 100)] * 3), min_size=1, max_size=85))
def test_any_timings_give_a_sound_table(timings):
    assert_sound(*cost_curve.fit_round([size for size, *_ in timings], np.array(timings, float)[:, 1:]))


def test_no_shipped_table_falls():
    recordings = [json.loads(path.read_bytes()) for path in RECORDINGS.glob("*.json")]
    tables = [each["draft_table"] for each in recordings if "draft_table" in each]
    assert len(tables) >= 10
    for table in tables:
        assert_sound(table["seconds"], table["draft_seconds"], table["verify_seconds"])
