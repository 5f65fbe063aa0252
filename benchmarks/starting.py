"""How long `specviz generate` takes to its first token: `python -m benchmarks.starting [OTHER_CHECKOUT]`.

A first start has the model downloaded and nothing else: no compiled kernel, and no timings. The yardstick is importing
torch and transformers, with the classes that any program needs to read a model and its tokenizer. Checkouts take turns.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import median

import psutil

from specviz.system.assets import SMALL_MODEL

HERE = Path(__file__).parent.parent
IMPORTS = {
    "import, with the classes": "import torch; from transformers import AutoTokenizer, LlamaForCausalLM",
    "import, names alone": "import torch, transformers",  # transformers then puts nearly all of itself off
}
Seconds = tuple[float, float]
"""By the clock, and of CPU time."""


def until_output(arguments: list[str], checkout: Path, cache: str) -> Seconds:
    """Run Python until it prints something. Bytecode is kept, as it is for an installed package."""
    own = {"PYTHONPATH": str(checkout), "NUMBA_CACHE_DIR": cache, "HF_ASSETS_CACHE": cache, "PYTHONUNBUFFERED": "1"}
    environment = os.environ | own | {"HF_HUB_OFFLINE": "1", "PYTHONDONTWRITEBYTECODE": ""}
    started = time.perf_counter()
    with psutil.Popen(
        [sys.executable, *arguments], cwd=checkout, env=environment, stdout=subprocess.PIPE, stderr=subprocess.PIPE
    ) as process:
        process.stdout.read(1)
        seconds = time.perf_counter() - started, sum(process.cpu_times()[:4])
        messages = process.communicate()[1].decode()
    if process.returncode or "not usable" in messages:  # the slow backend starts quickly
        sys.exit(messages)
    return seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("other", nargs="?", type=Path)
    parser.add_argument("--model", default=SMALL_MODEL)
    parser.add_argument("--first", type=int, default=1, help="how many first starts")
    parser.add_argument("--later", type=int, default=5, help="how many later starts after each")
    options = parser.parse_args()
    checkouts = {"this": HERE} | ({"other": options.other.resolve()} if options.other else {})
    generate = ["-m", "specviz", "generate", "Why is the sky blue?", "--model", options.model, "--device", "cpu"]
    generate += ["--max-new-tokens", "8"]

    timings: dict[str, list[Seconds]] = {name: [] for name in IMPORTS}
    for _ in range(options.first):
        with tempfile.TemporaryDirectory() as caches:
            for start in ["first", *["later"] * options.later]:
                for name, code in IMPORTS.items():
                    timings[name].append(until_output(["-c", f"{code}; print()"], HERE, caches))
                for name, checkout in checkouts.items():
                    seconds = until_output(generate, checkout, f"{caches}/{name}")
                    timings.setdefault(f"{name} checkout, {start} start", []).append(seconds)

    medians = {name: [median(column) for column in zip(*rows, strict=True)] for name, rows in timings.items()}
    unit, cpu_unit = medians[next(iter(IMPORTS))]
    print("| median | runs | seconds | in imports | CPU seconds | in imports |\n|---|---|---|---|---|---|")
    for name, (seconds, cpu) in medians.items():
        ratios = f"{seconds:.1f} | {seconds / unit:.2f} | {cpu:.1f} | {cpu / cpu_unit:.2f}"
        print(f"| {name} | {len(timings[name])} | {ratios} |")


if __name__ == "__main__":
    main()
