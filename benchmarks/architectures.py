"""Every causal architecture in transformers, built tiny, with every drafter that it is offered, against `generate`.

    python -m benchmarks.architectures results.jsonl [NAME ...]

Each runs in a forked process with limits on time and memory, and adds a line to the file. A second run skips those
that the file has, unless they are named. It exits 1 if any is wrong or crashes. Not run in CI.
"""

import gc
import json
import os
import resource
import sys
import tempfile
import traceback
import warnings
from collections import defaultdict
from pathlib import Path

import numpy as np
import psutil
import torch
import transformers
from transformers import CONFIG_MAPPING, AutoModelForCausalLM, GenerationConfig
from transformers.models.auto.modeling_auto import MODEL_FOR_CAUSAL_LM_MAPPING_NAMES

from benchmarks import tiny_configs
from specviz import SpecvizError
from specviz.api import load
from specviz.backends import family
from specviz.backends.base import LAST
from specviz.decoding import costs, prefill
from tests import tiny
from tests.conftest import CHEAP

CPU_SECONDS, MEMORY_BYTES, MAX_PARAMETERS = 60, 3 << 30, 20e6
PROMPT, NEW_TOKENS, CHUNK = "abc abd abc ab", 12, 9
"""The prompt is read in two chunks, and is longer than the tiny models' sliding windows."""


def build(name, folder):
    """Save a tiny checkpoint, inside its wrapper if it is published in one, and return transformers' model of it."""
    config = tiny_configs.config_for(CONFIG_MAPPING[name])
    wrapped = type(config) in transformers.MODEL_FOR_MULTIMODAL_LM_MAPPING
    auto = transformers.AutoModelForMultimodalLM if wrapped else AutoModelForCausalLM
    with torch.device("meta"):
        if (size := auto.from_config(config).num_parameters()) > MAX_PARAMETERS:
            raise MemoryError(f"it still has {size:,} parameters")
    torch.manual_seed(0)
    model = auto.from_config(config, dtype=torch.float32).eval()
    tiny.unsettle(model)
    model.generation_config = GenerationConfig(pad_token_id=tiny.EOS)
    model.save_pretrained(folder)
    tiny.save_tokenizer(folder)
    return model


def ways(engine, expected, prompt_length):
    """Random weights seldom draft well, so a function that knows the answer goes wrong at each depth in turn."""

    def right_at_first(token_ids, count):
        guesses = expected[len(token_ids) - prompt_length :][:count]
        return [(token + (depth == len(token_ids) % 4)) % 256 for depth, token in enumerate(guesses)]

    yield {"draft_length": 0}
    yield {"drafter": right_at_first, "draft_length": 4}
    for drafter in engine.runner.drafters:
        yield {"drafter": drafter, "draft_length": 2 if drafter == "early-exit" else 4}
        if engine.runner.model.supports_trees:
            yield {"drafter": drafter, "tree": True}


def batch_agrees(model, prompt):
    """Training's path: a padded row, which outlives the other."""
    batch = model.new_batch([[5] * (len(prompt) + 1), prompt[:-1]], 2, (model.middle_layer, LAST))
    batch.step([0, 1], [5, prompt[-2]])
    alone = model.new_kv_cache(len(prompt)).prefill(prompt, logits=True).logits.on_host()
    return np.allclose(batch.step([1], prompt[-1:]).logits.on_host(), alone, atol=1e-3 * np.abs(alone).max())


def verdict_on(name, folder):
    """Build one architecture and compare it. Return the verdict, and what there is to say about it."""
    try:
        theirs = build(name, folder)
        prompt = transformers.PreTrainedTokenizerFast.from_pretrained(folder).encode(PROMPT)
        expected = tiny.generated(theirs, prompt, NEW_TOKENS)
    except Exception as error:
        return "not built", " ".join(f"{type(error).__name__}: {error}".split())[:300]
    for backend in ["tuned", "static"] * (theirs.config.model_type in family.MEMBERS) + ["transformers"]:
        try:
            engine = load(folder, device="cpu", draft_model=folder, backend=backend)
        except SpecvizError as error:
            if backend != "transformers" and "cannot run" in str(error):
                continue
            return "refused", str(error).replace(folder, name)
        for way in ways(engine, expected, len(prompt)):
            if engine.generate(PROMPT, max_new_tokens=NEW_TOKENS, baseline=False, **way).token_ids != expected:
                return "wrong", f"{backend}: {way}"
    if not batch_agrees(engine.runner.model, prompt):
        return "wrong", "a training batch"
    return "equal", " ".join([*engine.runner.drafters, *["trees"] * engine.runner.model.supports_trees])


def guarded(name):
    reading, writing = os.pipe()
    with tempfile.TemporaryDirectory() as folder:
        if not (child := os.fork()):
            try:
                resource.setrlimit(resource.RLIMIT_CPU, (CPU_SECONDS,) * 2)
                resource.setrlimit(resource.RLIMIT_AS, (psutil.Process().memory_info().vms + MEMORY_BYTES,) * 2)
                result = verdict_on(name, folder)
            except BaseException:
                result = "crashed", traceback.format_exc(-4)
            os.write(writing, json.dumps(result).encode())
            os._exit(0)
        os.close(writing)
        with open(reading) as pipe:
            said = pipe.read()
        os.waitpid(child, 0)
    return json.loads(said) if said else ("crashed", "it ran out of time or memory")


def main(path, *names):
    warnings.simplefilter("ignore")
    transformers.logging.set_verbosity(transformers.logging.CRITICAL)
    transformers.logging.disable_progress_bar()
    torch.set_num_threads(1)  # OpenMP's threads do not survive a fork
    prefill.PROMPT_CHUNK = CHUNK
    costs.time_passes = lambda *_, **__: list(CHEAP.passes)
    costs.CostModel.of = lambda *_: (CHEAP, None)
    with tempfile.TemporaryDirectory() as folder:
        tiny.generated(build("gemma", folder), [0], 2)  # so that whatever is imported late is imported once
        transformers.AutoTokenizer.from_pretrained(folder)
        tiny.reference(folder)
    gc.freeze()

    Path(path).touch()
    results = {name: result for name, *result in map(json.loads, Path(path).read_text().splitlines())}
    for name in names or [name for name in MODEL_FOR_CAUSAL_LM_MAPPING_NAMES if name not in results]:
        results[name] = guarded(name)
        with open(path, "a") as file:
            print(json.dumps([name, *results[name]]), file=file)
        print(name, *results[name], flush=True)
    by_verdict = defaultdict(list)
    for name, (verdict, _) in sorted(results.items()):
        by_verdict[verdict].append(name)
    for verdict, found in by_verdict.items():
        print(f"\n{len(found)} {verdict}: {', '.join(found)}")
    return "wrong" in by_verdict or "crashed" in by_verdict


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
