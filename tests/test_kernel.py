import os
import subprocess
import sys

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import specviz
from specviz.backends.tuned import eight_bits, kernels, llama, tile
from specviz.backends.tuned.candidates import candidates
from specviz.heads.terms import FINITE_ODDS, Calibration
from tests import tiny


@given(st.integers(1, 35), st.integers(1, 70), st.integers(1, 100), st.booleans())
def test_linear_equals_torch_on_odd_shapes(rows, inputs, outputs, narrow):
    generator = torch.Generator().manual_seed(0)
    x, matrix = torch.randn(rows, inputs, generator=generator), torch.randn(outputs, inputs, generator=generator)
    matrix = matrix.bfloat16().float() if narrow else matrix
    result = kernels.linear(x.numpy(), tile.pack(matrix))
    np.testing.assert_allclose(result[:, :outputs], x @ matrix.T, atol=1e-4)


def test_rows_that_lie_whole_pages_apart_get_the_same_products_as_alone():
    generator = torch.Generator().manual_seed(0)
    x, panels = torch.randn(9, 1024, generator=generator).numpy(), tile.pack(torch.randn(40, 1024, generator=generator))
    np.testing.assert_array_equal(kernels.linear(x, panels), [kernels.linear(row[None], panels)[0] for row in x])


@pytest.mark.parametrize("calibration", [Calibration(), Calibration(0.9, -0.3), Calibration(0.5, 2.0)])
def test_compiled_candidates_equal_numpys(calibration):
    probs = np.array([[0.1, 0.6, 0.25, 0.05], [0, 0, 1, 0]], np.float32)
    top, token_of = kernels.top(probs, 3), np.array([7, 5, 9, 2])
    token_ids, chances = candidates(top, token_of, calibration.slope, calibration.shift, *FINITE_ODDS)
    assert token_ids.tolist() == [[5, 9, 7], [9, 7, 5]] == calibration.candidates(top, token_of)[0].tolist()
    np.testing.assert_allclose(chances, calibration.candidates(top, token_of)[1])


def test_weights_are_narrowed_only_when_nothing_is_lost():
    matrix = torch.randn(8, 8)
    assert tile.pack(matrix).dtype == np.float32
    assert tile.pack(matrix.bfloat16().float()).dtype == np.uint32


@pytest.mark.parametrize("linear", dict.fromkeys([eight_bits._float_product, eight_bits.linear]))
@pytest.mark.parametrize("stored", [torch.bfloat16, torch.float32])
def test_8_bit_products_are_close_even_beside_a_huge_feature(linear, stored):
    generator = torch.Generator().manual_seed(0)
    x, matrix = torch.randn(19, 192, generator=generator), torch.randn(75, 192, generator=generator).to(stored)
    # Rounded as it stands, it would leave the others two steps each, and an error of 0.14.
    x[:, 7], matrix[:, 7] = 60, 0
    exact, packed = (x @ matrix.float().T).numpy(), eight_bits.quantize(tile.pack(matrix))
    result = linear(x.numpy(), packed, np.arange(len(packed.panels)))
    assert (result[:, :75] - exact).std() < (0.05 if tile.LARGEST_BYTE == 127 else 0.06) * exact.std()
    np.testing.assert_array_equal(linear(x.numpy(), packed, np.array([1])), result[:, tile.PANEL : 2 * tile.PANEL])


def test_8_bit_products_lose_little_to_rounding_and_clipping_together():
    """Without VNNI, weights up to 127 lose 0.033 and weights up to 64, which are never clipped, 0.0154."""
    generator = torch.Generator().manual_seed(0)
    x, matrix = torch.randn(64, 256, generator=generator), torch.randn(1024, 256, generator=generator)
    exact = (x @ matrix.T).numpy()
    error = eight_bits.product(x.numpy(), eight_bits.quantize(tile.pack(matrix))) - exact
    assert error.std() < 0.014 * exact.std()


@pytest.mark.slow
def test_an_8_bit_drafter_guesses_well_within_common_tokens_and_the_texts_own(tmp_path, monkeypatch):
    monkeypatch.setattr(llama, "_WORTH_QUANTIZING", 0)
    monkeypatch.setattr(llama, "_MAPPED_BYTES", 1)
    folder = tiny.save_model(tmp_path, hidden_size=64, intermediate_size=128, head_dim=16)
    engine = specviz.load(folder, device="cpu", draft_model=folder)
    models = engine.runner.model, engine.runner.setup.draft_model.model
    assert [type(model.weights.qkv) for model in models] == [np.ndarray, eight_bits.Bytes]
    trace = engine.generate("abc", drafter="model", draft_length=4, max_new_tokens=100)
    assert trace.token_ids == tiny.naive_greedy(tiny.reference(folder), trace.prompt_token_ids, 100)
    assert trace.summary.alpha > 0.85

    monkeypatch.setattr(llama, "COMMON_TOKENS", 32)
    token_ids, _ = engine.runner.setup.draft_model.model.new_kv_cache(9).forward([3, 200]).logits.top(999)
    assert set(token_ids[1]) == {*range(32), *range(192, 192 + tile.PANEL)}


@pytest.mark.slow
def test_the_narrow_tile_of_other_cpus_equals_torch(tmp_path):
    script = (
        "import torch; from specviz.backends.tuned import kernels, tile\n"
        "x, w = torch.randn(13, 38), torch.randn(45, 38).bfloat16()\n"
        "assert tile.LANES == 8\n"
        "torch.testing.assert_close(torch.tensor(kernels.linear(x.numpy(), tile.pack(w)))[:, :45], x @ w.float().T)"
    )
    generic = {"NUMBA_CPU_NAME": "generic", "NUMBA_CPU_FEATURES": "", "NUMBA_CACHE_DIR": str(tmp_path)}
    assert subprocess.run([sys.executable, "-c", script], env=os.environ | generic).returncode == 0


def test_softmax_equals_torch_over_a_wide_range():
    scores = np.linspace(-120, 30, 1001, dtype=np.float32)
    expected = torch.tensor(scores).double().softmax(0)
    kernels.softmax_in_place(scores)
    np.testing.assert_allclose(scores, expected, rtol=1e-5, atol=1e-37)


def test_a_whole_pass_equals_transformers(engine, naive):
    tokens = list(range(40, 143))
    ours = engine.runner.model.new_kv_cache(len(tokens)).forward(tokens, layer_ids=(0, 2, -1))
    theirs = naive(torch.tensor([tokens]), output_hidden_states=True)
    np.testing.assert_allclose(ours.logits.on_host(), theirs.logits[0].detach(), atol=1e-4)
    for column, layer in enumerate((0, 2, 3)):
        np.testing.assert_allclose(ours.hidden_states[:, column], theirs.hidden_states[layer][0].detach(), atol=1e-4)


def test_logits_do_not_depend_on_what_shares_the_pass(tuned):
    tokens = list(range(40, 77))
    together, cache = (
        tuned.runner.model.new_kv_cache(40).forward(tokens).logits.on_host(),
        tuned.runner.model.new_kv_cache(40),
    )
    alone = np.concatenate([cache.prefill([token], logits=True).logits.on_host() for token in tokens])
    np.testing.assert_array_equal(together, alone)


def test_a_full_cache_raises_instead_of_writing_past_its_end(tuned):
    with pytest.raises(IndexError):
        tuned.runner.model.new_kv_cache(3).forward([1, 2, 3, 4])
