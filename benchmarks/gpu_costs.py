"""What a pass and a draft cost on this machine's GPU, for each backend: `make gpu`. It needs no network.

The table's weights are random, since a pass takes as long whatever they are. Real models then run end to end, where
they are cached.
"""

import argparse
import gc
from pathlib import Path
from statistics import median

import numpy as np
import torch
from transformers import AutoModelForCausalLM, LlamaConfig

import specviz
from experiments.multitoken import byte_model
from specviz.backends.sampling import Sampler
from specviz.backends.static.llama import StaticLlama
from specviz.backends.transformers.model import TransformersModel
from specviz.decoding import costs
from specviz.heads.chained import Head, Shape
from specviz.inputs.settings import Settings
from specviz.loading import devices, hub
from specviz.loading.checkpoint import quiet
from specviz.loading.setup import LoadedModel
from specviz.system.assets import BYTE_MODEL, LARGER_MODEL, LARGEST_MODEL, SMALL_MODEL
from specviz.system.printing import console
from specviz.traces.trace import summarise
from specviz.training import evaluate

FIELDS = (
    "hidden_size",
    "intermediate_size",
    "num_hidden_layers",
    "num_attention_heads",
    "num_key_value_heads",
    "vocab_size",
)
SHAPES = {
    "360M": (960, 2560, 32, 15, 5, 49152),
    "1.7B": (2048, 8192, 24, 32, 32, 49152),
    "8B": (4096, 14336, 32, 32, 8, 128256),
}
SIZES, CONTEXT = (1, 2, 4, 8, 16, 24, 48), list(range(200))


def row(*cells):
    print("|", " | ".join(cells), "|", flush=True)


def seconds_of(model, work):
    started = model.now()
    work()
    return model.now() - started


def stock_rate(source, repeats):
    """Tokens per second of `generate`, less its pass over the prompt."""
    prompt, clock = torch.tensor([CONTEXT], device=source.device), TransformersModel(source)

    def timed(count):
        return seconds_of(
            clock, lambda: source.generate(prompt, min_new_tokens=count, max_new_tokens=count, do_sample=False)
        )

    count = 1 + 3 * repeats
    timed(count)  # each length of KV cache has its own first use, which picks kernels
    return (count - 1) / median(timed(count) - timed(1) for _ in range(3))


def measure(model, repeats):
    """Seconds for each size of pass, with its greedy choice back on the host, and for one draft of a head."""
    cache, sampler = model.new_kv_cache(len(CONTEXT) + max(SIZES)), Sampler(Settings(), len(model.lm_head))
    cache.prefill(CONTEXT)

    def one_pass(size):
        cache.forward([0] * size).logits.choose(sampler, CONTEXT, [()] * size)(0)
        cache.keep([])

    passes = np.median([[seconds_of(model, lambda n=n: one_pass(n)) for n in SIZES] for _ in range(repeats + 1)][1:], 0)
    head = Head(Shape(model.embedding.shape[1], 8192)).requires_grad_(False)
    kind = evaluate.ready(head, LoadedModel("random", model, None, [], (), Path()))
    drafters = (kind.drafter(Settings(), 0, len(CONTEXT)) for _ in range(3))
    return passes, median(costs.time_drafter(model, drafter, CONTEXT, chain=4) for drafter in drafters)


def shape_rows(name, device, dtype, repeats):
    config = LlamaConfig(**dict(zip(FIELDS, SHAPES[name], strict=True)), pad_token_id=0)
    with device, quiet():
        source = AutoModelForCausalLM.from_config(config, dtype=dtype).eval()
    stock, backends = stock_rate(source, repeats), {"transformers": TransformersModel, "static": StaticLlama}
    if dtype == torch.bfloat16:
        backends["static, split"] = lambda source: StaticLlama(source, torch.float32)
    for label, backend in backends.items():
        passes, draft = measure(backend(source), repeats)
        relative = (f"{seconds / passes[0]:.2f}" for seconds in (*passes[1:], draft))
        row(name, label, f"{1e3 * passes[0]:.2f}", f"{1 / passes[0] / stock:.1f}x", *relative)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device")
    parser.add_argument("--dtype", default="bfloat16")
    parser.add_argument("--shape", nargs="+", choices=SHAPES, default=list(SHAPES))
    parser.add_argument("--repeats", type=int, default=20)
    parser.add_argument("--prompts", help="a file for the real models to answer (default: our own)")
    arguments = parser.parse_args()
    device = devices.choose_device(arguments.device)
    if device.type == "cpu" and not arguments.device:
        parser.error("there is no GPU; to try it all the same, pass --device cpu --shape 360M")
    print(
        f"{devices.describe(device)}, {arguments.dtype}, after {len(CONTEXT)} tokens. Costs are in one-token passes.\n"
    )
    row(
        "shape",
        "backend",
        "one token, ms",
        "over stock `generate`",
        *(f"{size} tokens" for size in SIZES[1:]),
        "a draft",
    )
    row(*["---"] * (len(SIZES) + 4))
    for name in arguments.shape:
        try:
            shape_rows(name, device, devices.parse_dtype(arguments.dtype), arguments.repeats)
        except torch.OutOfMemoryError:
            row(name, "out of memory")
        gc.collect()

    print("\nThe byte model, end to end, in float32 with `auto`:")
    for backend in ("transformers", "static"):
        engine = specviz.load(BYTE_MODEL, device=str(device), backend=backend)
        prompts = filter(str.strip, byte_model.prompts(arguments.repeats, seed=0))
        rounds = [round_ for prompt in prompts for round_ in engine.generate(prompt).rounds]
        summary, tokens = summarise(rounds), sum(len(round_.token_ids) for round_ in rounds)
        print(
            f"  {backend}: plain {tokens / summary.plain_seconds:.0f} tokens/s, {summary.tokens_per_pass:.2f} "
            f"tokens per pass, {summary.speedup:.2f}x, same text: {summary.matches_plain}"
        )

    for name in (SMALL_MODEL, LARGER_MODEL, LARGEST_MODEL):
        if hub.is_cached(name):
            print(f"\n{name}, end to end, with default settings:")
            specviz.load(name, device=str(device)).bench(arguments.prompts).print(console())
        else:
            print(f"\n{name} is not cached, so it was left out.")


if __name__ == "__main__":
    main()
