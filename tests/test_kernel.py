import os
import subprocess
import sys

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from specviz.models.tuned import kernels, tile


@given(st.integers(1, 35), st.integers(1, 70), st.integers(1, 100), st.booleans())
def test_linear_equals_torch_on_odd_shapes(rows, inputs, outputs, narrow):
    generator = torch.Generator().manual_seed(0)
    x, matrix = torch.randn(rows, inputs, generator=generator), torch.randn(outputs, inputs, generator=generator)
    matrix = matrix.bfloat16().float() if narrow else matrix
    result = kernels.linear(x.numpy(), tile.pack(matrix))
    np.testing.assert_allclose(result[:, :outputs], x @ matrix.T, atol=1e-4)


def test_weights_are_narrowed_only_when_nothing_is_lost():
    matrix = torch.randn(8, 8)
    assert tile.pack(matrix).dtype == np.float32
    assert tile.pack(matrix.bfloat16().float()).dtype == np.uint32


@pytest.mark.skipif(not tile.HAS_BFLOAT16_DOT, reason="this CPU has no bfloat16 dot product")
def test_bfloat16_products_equal_torch_on_rounded_inputs():
    x, matrix = torch.randn(11, 38).bfloat16().float(), torch.randn(45, 38).bfloat16()
    result = kernels.linear(kernels.to_pairs(x.numpy()), tile.pack(matrix))
    np.testing.assert_allclose(result[:, :45], x @ matrix.float().T, atol=1e-4)


def test_the_narrow_tile_of_other_cpus_equals_torch(tmp_path):
    script = (
        "import torch; from specviz.models.tuned import kernels, tile\n"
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
    ours = engine.setup.model.new_cache(len(tokens)).forward(tokens, taps=(0, 2, -1))
    theirs = naive(torch.tensor([tokens]), output_hidden_states=True)
    np.testing.assert_allclose(ours.logits.on_host(), theirs.logits[0].detach(), atol=1e-4)
    for column, layer in enumerate((0, 2, 3)):
        np.testing.assert_allclose(ours.states[:, column], theirs.hidden_states[layer][0].detach(), atol=1e-4)


def test_logits_do_not_depend_on_what_shares_the_pass(tuned):
    tokens = list(range(40, 77))
    together, cache = tuned.setup.model.new_cache(40).forward(tokens).logits.on_host(), tuned.setup.model.new_cache(40)
    alone = np.concatenate([cache.read([token], logits=True).logits.on_host() for token in tokens])
    np.testing.assert_array_equal(together, alone)


def test_a_full_cache_raises_instead_of_writing_past_its_end(tuned):
    with pytest.raises(IndexError):
        tuned.setup.model.new_cache(3).forward([1, 2, 3, 4])
