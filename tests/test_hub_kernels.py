"""On CUDA, transformers would download compiled kernels and run them. No model that we build may."""

import os

import pytest
from transformers import PreTrainedModel
from transformers.integrations import hub_kernels
from transformers.models.rwkv import modeling_rwkv

import specviz
from tests import tiny
from tests.conftest import FIXTURES
from tests.test_mtp import save as save_with_mtp


@pytest.fixture
def built(monkeypatch):
    """For each model that transformers builds: its class, and whether hub kernels were allowed just then."""
    seen, post_init = [], PreTrainedModel.post_init

    def watched(self):
        seen.append((type(self).__name__, hub_kernels._kernels_enabled()))
        post_init(self)

    monkeypatch.setenv("USE_HUB_KERNELS", "YES")
    monkeypatch.setattr(PreTrainedModel, "post_init", watched)
    return seen


@pytest.mark.parametrize("backend", ["tuned", "static", "transformers"])
def test_the_model_its_draft_model_and_the_stock_baseline_ask_for_none(built, monkeypatch, backend):
    monkeypatch.setattr("transformers.modeling_utils.kernelize", lambda *_, **__: pytest.fail("kernels were asked for"))
    engine = specviz.load(FIXTURES / "model", device="cpu", draft_model=FIXTURES / "model", backend=backend)
    assert engine.bench(["abc"], stock=True, max_new_tokens=4).to_dict()["peers"]
    assert {allowed for _, allowed in built} == {False}
    assert os.environ["USE_HUB_KERNELS"] == "YES"


def test_rwkv_does_not_fetch_its_own(tmp_path, monkeypatch):
    folder, fetched = tiny.save_model(tmp_path, "rwkv"), []
    monkeypatch.setattr(modeling_rwkv, "is_ninja_available", lambda: True)
    monkeypatch.setattr(modeling_rwkv, "is_torch_cuda_available", lambda: True)
    monkeypatch.setattr(hub_kernels, "get_kernel_hub", lambda name, **_: fetched.append(name))
    assert specviz.load(folder, device="cpu").generate("abc", max_new_tokens=3).summary.matches_plain
    assert fetched == []


def test_multi_token_layers_ask_for_none(tmp_path, request):
    save_with_mtp(tmp_path, "glm")
    built = request.getfixturevalue("built")
    assert "mtp" in specviz.load(tmp_path, device="cpu").runner.drafters
    assert ("MtpModel", False) in built
    assert not any(allowed for _, allowed in built)
