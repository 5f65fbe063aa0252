"""Each private name of transformers is there, and without it only the feature that needs it stops."""

import re
import shutil
from pathlib import Path

import pytest
from transformers import GenerationConfig, GenerationMixin, PreTrainedModel, modeling_layers
from transformers.integrations import hub_kernels
from transformers.utils import chat_template_utils

import specviz
from specviz import SpecvizError
from specviz.loading import chat_template, checkpoint, transformers_internals
from tests.test_mtp import save as save_with_mtp

TURNS = [{"role": "user", "content": "abc"}]


def load(folder):
    return checkpoint.load_model(folder, "cpu", backend="transformers")


def test_only_chat_template_kwargs_need_the_templates_variables(folder, monkeypatch):
    tokenizer = load(folder).tokenizer.source
    tokenizer.chat_template = "{% generation %}{{ messages[0].content }}{{ mood }}{% endgeneration %}"
    assert transformers_internals.template_variables(tokenizer.chat_template) == {"messages", "mood"}
    monkeypatch.delattr(chat_template_utils, "_get_template_variables")
    chat_template.check(tokenizer, TURNS, {})
    with pytest.raises(SpecvizError, match=r"no _get_template_variables.*chat_template_kwargs"):
        chat_template.check(tokenizer, TURNS, {"mood": "calm"})


@pytest.mark.parametrize("name", ["_prepare_special_tokens", "_get_logits_processor"])
def test_only_a_checkpoint_with_rules_needs_the_logits_processors(folder, tmp_path, monkeypatch, name):
    shutil.copytree(folder, tmp_path, dirs_exist_ok=True)
    GenerationConfig(forced_eos_token_id=0).save_pretrained(tmp_path)
    assert load(tmp_path).new_rules
    monkeypatch.delattr(GenerationMixin, name)
    assert load(folder).new_rules is None
    with pytest.raises(SpecvizError, match=f"no {name}.*generation_config.json"):
        load(tmp_path)


def test_the_way_to_hub_kernels_is_put_back_and_a_model_loads_without_it(folder, monkeypatch):
    before = hub_kernels.get_kernel
    with checkpoint.quiet(), pytest.raises(ImportError, match="no kernels from the hub"):
        hub_kernels.get_kernel("none")
    assert hub_kernels.get_kernel is before
    monkeypatch.delattr(hub_kernels, "get_kernel")
    assert load(folder).model.backend == "transformers"


@pytest.fixture(scope="module")
def with_mtp(tmp_path_factory):
    save_with_mtp(folder := tmp_path_factory.mktemp("mtp"), "glm")
    return folder


@pytest.mark.parametrize(
    ("owner", "name"),
    [(modeling_layers, "_get_resolved_checkpoint_files"), (modeling_layers.MtpModel, "_project_to_logits")],
)
def test_a_model_runs_without_its_multi_token_layers(with_mtp, monkeypatch, owner, name):
    monkeypatch.delattr(owner, name)
    engine = specviz.load(with_mtp, device="cpu")
    assert engine.generate("abc", max_new_tokens=3).settings["drafter"] == "lookup"
    with pytest.raises(SpecvizError, match=f"cannot run.*no {name}"):
        engine.generate("abc", drafter="mtp")


def test_only_multi_token_layers_need_a_models_ignored_keys():
    assert hasattr(PreTrainedModel, "_keys_to_ignore_on_load_unexpected")
    with pytest.raises(SpecvizError, match=r"no _keys_to_ignore_on_load_unexpected.*multi-token layers"):
        transformers_internals.read_mtp(object(), [], [])


def test_no_other_module_mocks_or_uses_a_private_name_of_torch_or_transformers():
    private = re.compile(r"unittest|\b(torch|transformers)(\.\w+)*(\.| import )_[a-zA-Z]")
    sources = Path(specviz.__file__).parent.rglob("*.py")
    assert [path.name for path in sources if private.search(path.read_text(encoding="utf-8"))] == []
