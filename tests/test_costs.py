"""Following the costs of a round, on made-up machines whose true costs are known."""

import numpy as np
import pytest

from specviz.decoding.costs import MAX_TREE_SIZE, Costs, CostTracker
from specviz.decoding.pass_curve import CHEAPEST_TOKEN, PassCurve, rising

ROWS = np.arange(1, MAX_TREE_SIZE + 2)


def machine(memory, arithmetic=0.7):
    """Seconds by pass size: the wait for memory, or the arithmetic, or near their crossing some of both."""
    return (memory**3 + (arithmetic * ROWS) ** 3) ** (1 / 3) + 0.08 * ROWS


def after_rounds(curve, true, count=40, seed=0):
    rng = np.random.default_rng(seed)
    for size in rng.integers(3, 10, count):
        curve.add(size, true[size] * rng.normal(1, 0.03))
    return curve


def widening(seconds):
    """What nine drafts cost, against three."""
    return seconds[9] / seconds[3]


def test_the_tracker_finds_each_cost_through_noise_and_stalls():
    rng, passes = np.random.default_rng(0), tuple(1 + 0.05 * size for size in range(MAX_TREE_SIZE + 1))
    tracker = CostTracker(Costs(passes, draft=0.02), PassCurve(passes))
    for number in range(60):
        drafts, tokens = rng.integers(13), rng.integers(1, 6)
        true = {"verify": 2 * (1 + 0.1 * drafts), "draft": 2 * 0.08 * drafts, "keep": 2 * (0.1 + 0.02 * tokens)}
        noisy = {name: value * rng.normal(1, 0.05) * (100 if number == 9 else 1) for name, value in true.items()}
        costs = tracker.after(noisy, drafts, drafts, tokens)
    assert (costs.extra_token(3), costs.draft, costs.upkeep) == pytest.approx((0.1, 0.08, 0.1), rel=0.3)


@pytest.mark.parametrize(("at_load", "now"), [(machine(10), machine(6)), (machine(6), machine(10))])
def test_the_curve_follows_a_change_in_the_speed_of_memory(at_load, now):
    assert widening(at_load) != pytest.approx(widening(now), rel=0.15)
    assert widening(after_rounds(PassCurve(at_load), now).seconds()) == pytest.approx(widening(now), rel=0.06)


def test_a_machine_that_is_suddenly_busy_slows_every_size_alike():
    seconds = after_rounds(PassCurve(machine(8)), 5 * machine(8), count=12).seconds()
    assert seconds[3:10] == pytest.approx(5 * machine(8)[3:10], rel=0.08)


def test_one_stalled_round_is_soon_forgotten():
    curve = after_rounds(PassCurve(machine(8)), machine(8))
    curve.add(7, 1000)
    assert after_rounds(curve, machine(8), count=4).seconds()[:10] == pytest.approx(machine(8)[:10], rel=0.06)


def test_loads_that_were_timed_at_odd_moments_agree_after_a_few_runs():
    loads, found = [machine(6), machine(11), machine(8, arithmetic=1.1)], []
    for at_load in loads:
        curve = None
        for seed in range(3):
            curve = after_rounds(PassCurve(at_load, before=curve), machine(8), seed=seed)
        found.append(widening(PassCurve(at_load, before=curve).seconds()))  # what the next run starts from
    assert np.ptp([widening(each) for each in loads]) > 0.25
    assert found == pytest.approx([widening(machine(8))] * 3, rel=0.07)


def test_a_further_token_is_never_free():
    assert rising(np.array([1, 0.9, 1.5, 1.4])) == pytest.approx([1, 1 + CHEAPEST_TOKEN, 1.5, 1.5 + CHEAPEST_TOKEN])
