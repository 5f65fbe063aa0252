"""Putting a site together: the page, the worker with its libraries, the model's shards and a Space's README."""

import hashlib
import json
import subprocess
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from specviz.errors import SpecvizError
from specviz.loading.setup import LoadedModel
from specviz.player import export, resources
from specviz.site import model, weights
from specviz.site.libraries import PLOTLY
from specviz.site.server import ISOLATION

_WORKER = resources.STATIC / "sources/browser"
_AWKWARD = "It's 12.5°C,  so\tcafé 東京 👩‍🔬?\n\n  def f(x): return x"
_ENCODE = """
const [ours, ...libraries] = await Promise.all(["tokenizer", "tokenizers", "jinja"].map((n) => import(`./${n}.js`)));
const [description, text] = JSON.parse((await import("node:fs")).readFileSync(0));
console.log(JSON.stringify(new ours.Tokenizer(description, Object.assign({}, ...libraries)).prompt(text)));
"""
_README = """---
title: specviz
emoji: 🔮
sdk: static
app_file: index.html
short_description: Speculative decoding, live in your own browser
custom_headers:
{headers}
---

Watch {model} decode speculatively, in your own browser. A prompt never leaves the device.

`specviz export --site` wrote this folder, and any static host can serve it. With the headers above, the model can use
several threads. The model keeps its own licence. It runs on ONNX Runtime Web (MIT, Microsoft), with Hugging Face's
tokenizers.js (Apache-2.0) and jinja (MIT). The plots are drawn by Plotly (MIT).
"""


def _code(libraries: dict[str, bytes]) -> dict[str, bytes]:
    ours = {path.name: path.read_bytes() for path in sorted(_WORKER.glob("*.js"))}
    return ours | {name: data for name, data in libraries.items() if not name.endswith(".wasm") and name != PLOTLY}


def check_tokenizer(target: LoadedModel, libraries: dict[str, bytes]) -> None:
    """Refuse a model whose tokenizer or chat template JavaScript would read otherwise than Python does."""
    given = json.dumps([model.tokenizer_for_browser(target.tokenizer), _AWKWARD]).encode()
    with tempfile.TemporaryDirectory() as folder:
        for name, data in (_code(libraries) | {"package.json": b'{"type": "module"}'}).items():
            Path(folder, name).write_bytes(data)
        command = ["node", "--input-type=module", "--eval", _ENCODE]
        done = subprocess.run(command, input=given, cwd=folder, capture_output=True)
    if done.returncode or json.loads(done.stdout) != target.tokenizer.prompt(_AWKWARD):
        raise SpecvizError(
            f"A site cannot run {target.name}: JavaScript misreads its tokenizer or chat template; choose another."
        )


def contents(
    manifest: dict[str, Any], files: dict[str, bytes], libraries: dict[str, bytes], own: Sequence[dict[str, Any]] = ()
) -> dict[str, bytes]:
    """Every file of the site, by its path. A teacher's `own` traces come first among the examples."""
    lists, shards = weights.shard(files | {name: data for name, data in libraries.items() if name.endswith(".wasm")})
    code = _code(libraries)
    folder = f"code-{hashlib.sha256(b''.join(code.values())).hexdigest()[:12]}"  # so that no cache mixes two exports
    config = {"recordings": export.lesson_recordings(own), "manifest": manifest | {"code": folder, "files": lists}}
    headers = "\n".join(f"  {name}: {value}" for name, value in ISOLATION.items())
    page = export.page("hosts/site.js", config, resources.text("hosts/site.css"), libraries[PLOTLY])
    return {
        "index.html": page.encode(),
        "README.md": _README.format(headers=headers, model=Path(manifest["model"]).name).encode(),
        **{f"{folder}/{name}": data for name, data in code.items()},
        **shards,
    }
