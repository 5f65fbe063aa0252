"""Speed and memory at a short and a long prompt: `python -m benchmarks.long_prompts [MODEL]`. Linux only."""

import re
import sys
from pathlib import Path
from pydoc_data.topics import topics

import specviz
from specviz.system.assets import SMALL_MODEL
from specviz.traces.trace import summarise


def peak_gigabytes():
    return int(re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[0]) * 1024 / 1e9


def main(model=SMALL_MODEL):
    engine = specviz.load(model, device="cpu")
    tokenizer = engine.runner.tokenizer
    print(f"peak while loading: {peak_gigabytes():.2f} GB")
    passages = [tokenizer.encode(topics[name]) for name in ("execmodel", "compound", "types")]
    for length in (200, 2000):
        Path("/proc/self/clear_refs").write_text("5")  # starts the peak afresh
        room = length - len(tokenizer.prompt("Summarize: "))
        traces = [engine.generate(f"Summarize: {tokenizer.decode(passage[:room])}") for passage in passages]
        summary = summarise([round_ for trace in traces for round_ in trace.rounds])
        tokens = sum(len(trace.token_ids) - 1 for trace in traces)
        print(
            f"{min(len(trace.prompt_token_ids) for trace in traces)} tokens: "
            f"read in {sum(trace.prefill_seconds for trace in traces) / len(traces):.1f} s, "
            f"plain {tokens / summary.plain_seconds:.0f} tokens/s, speculative {tokens / summary.decode_seconds:.0f}, "
            f"{summary.tokens_per_pass:.2f} tokens per pass, peak {peak_gigabytes():.2f} GB"
        )


if __name__ == "__main__":
    main(*sys.argv[1:])
