"""The JavaScript libraries of a site. They are too large to ship, so npm installs the versions in our lock file."""

import shutil
import subprocess
import tempfile
from pathlib import Path

from specviz.errors import SpecvizError, first_line

PLOTLY = "plotly.js"
"""A build with only lines, bars and pies. The full one stops the page for several times as long while it starts."""
_SOURCES = {
    "runtime-wasm.js": "onnxruntime-web/dist/ort.wasm.bundle.min.mjs",  # some hosts do not serve .mjs as JavaScript
    "runtime-wasm.wasm": "onnxruntime-web/dist/ort-wasm-simd-threaded.wasm",
    "runtime-webgpu.js": "onnxruntime-web/dist/ort.webgpu.bundle.min.mjs",
    "runtime-webgpu.wasm": "onnxruntime-web/dist/ort-wasm-simd-threaded.asyncify.wasm",
    "tokenizers.js": "@huggingface/tokenizers/dist/tokenizers.min.mjs",
    "tokenizers-LICENSE.txt": "@huggingface/tokenizers/LICENSE",
    "jinja.js": "@huggingface/jinja/dist/index.js",
    "jinja-LICENSE.txt": "@huggingface/jinja/LICENSE",
    PLOTLY: "plotly.js-basic-dist-min/plotly-basic.min.js",
}


def fetch() -> dict[str, bytes]:
    if not (shutil.which("node") and (npm := shutil.which("npm"))):
        raise SpecvizError(
            "A site needs npm, to fetch ONNX Runtime Web; install Node.js from nodejs.org, which has it."
        )
    with tempfile.TemporaryDirectory() as folder:
        for name in ("package.json", "package-lock.json"):
            shutil.copyfile(Path(__file__).parent / name, Path(folder, name))
        command = [npm, "ci", "--ignore-scripts", "--prefer-offline", "--no-audit", "--no-fund", "--loglevel=error"]
        done = subprocess.run(command, cwd=folder, capture_output=True, text=True, errors="replace")
        if done.returncode:
            cause = first_line(RuntimeError(done.stderr))
            raise SpecvizError(f"npm cannot fetch ONNX Runtime Web ({cause}); check the network and try again.")
        return {name: Path(folder, "node_modules", source).read_bytes() for name, source in _SOURCES.items()}
