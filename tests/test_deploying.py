import json
import subprocess
import sys
import tomllib
import zipfile
from hashlib import sha256

import pytest
from huggingface_hub import metadata_load
from packaging.requirements import Requirement

from specviz.serving.host import Host
from specviz.system import machine
from specviz.system.assets import ASSETS, BYTE_MODEL, LARGER_MODEL, LARGEST_MODEL, SMALL_MODEL
from tests.server import ROOT

DEPENDENCIES = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["dependencies"]


def test_requirements_are_pyprojects():
    lines = (ROOT / "requirements.txt").read_text().splitlines()
    assert [line for line in lines if not line.startswith("#")] == DEPENDENCIES


def test_the_front_matter_describes_this_space(monkeypatch):
    monkeypatch.setattr(machine, "memory", lambda: 16e9)
    card = metadata_load(ROOT / "README.md")
    (gradio,) = (need for need in map(Requirement, DEPENDENCIES) if need.name == "gradio")
    assert card["sdk_version"] in gradio.specifier
    assert (card["sdk"], card["app_file"], card["python_version"]) == ("gradio", "app.py", "3.12")
    assert len(card["short_description"]) <= 60
    downloaded = [model for model in Host().models if model != BYTE_MODEL]
    assert card["models"] == [entry.split()[0] for entry in card["preload_from_hub"]] == downloaded


def test_no_asset_is_too_large_for_a_space():
    assert max(path.stat().st_size for path in ASSETS.rglob("*")) < 10_000_000
    assert sum(path.stat().st_size for path in ASSETS.rglob("*.safetensors")) < 80_000_000


@pytest.mark.parametrize("model", [SMALL_MODEL, LARGER_MODEL, LARGEST_MODEL])
def test_each_offered_model_has_whole_heads(model):
    """The largest is too large to download for a test, so nothing else opens its heads."""
    folder = ASSETS / "heads" / model.split("/")[1]
    manifest = json.loads((folder / "heads.json").read_bytes())
    assert (manifest["model"], manifest["kind"]) == (model, "chained")
    assert manifest["files"] == {path.name: sha256(path.read_bytes()).hexdigest() for path in folder.glob("heads-*")}


@pytest.mark.slow
def test_a_wheel_runs_outside_the_checkout_with_its_heads(tmp_path):
    subprocess.run([sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", tmp_path], cwd=ROOT, check=True)
    zipfile.ZipFile(next(tmp_path.glob("*.whl"))).extractall(tmp_path)

    def specviz(*arguments):
        return subprocess.check_output([sys.executable, *arguments], cwd=tmp_path, text=True)

    assert specviz("-c", "from specviz.system.assets import ASSETS; print(ASSETS)").strip() == str(
        tmp_path / "specviz/shipped"
    )
    # bfloat16 takes the transformers path, which spares compiling the kernel again in this folder.
    trace = specviz("-m", "specviz", "generate", "Hi", "--json", "--max-new-tokens", "3", "--dtype", "bfloat16")
    assert json.loads(trace)["settings"]["drafter"] == "heads"
    trace = specviz("-m", "specviz", "generate", "def", "--json", "--model", BYTE_MODEL, "--dtype", "bfloat16")
    assert json.loads(trace)["settings"]["drafter"] == "parallel"
    assert (tmp_path / "specviz/bench/peers/llama_cpp.py").exists()
    specviz("-m", "specviz", "export", "--lesson", "-o", "lesson.html")
    assert '"lossless":' in (tmp_path / "lesson.html").read_text(encoding="utf-8")
