"""Checks the reported speedup with a stopwatch from outside: `python -m benchmarks.stopwatch [MODEL [DRAFT_MODEL]]`.

Use a quiet machine. With a draft model, that drafts.
"""

import sys
import time

import specviz
from specviz.inputs import prompt_files
from specviz.system.assets import ASSETS


def main(model=None, draft_model=None):
    engine, drafter = specviz.load(model, device="cpu", draft_model=draft_model), draft_model and "model"

    def timed(prompt, **settings):
        started = time.perf_counter()
        engine.generate(prompt, baseline=False, drafter=drafter, **settings)
        return time.perf_counter() - started

    def decoding(prompt, length):
        """Less the model's own pass over the prompt, and nothing else."""
        return timed(prompt, draft_length=length) - timed(prompt, draft_length=0, max_new_tokens=1)

    rows = []
    for prompt in prompt_files.read(ASSETS / "prompts.jsonl").prompts:
        summary = engine.generate(prompt.text, drafter=drafter).summary
        outside = decoding(prompt.text, 0), decoding(prompt.text, "auto")
        rows.append((summary.plain_seconds, summary.decode_seconds, *outside))
    plain, ours, outside_plain, outside_ours = map(sum, zip(*rows, strict=True))
    print(f"reported {plain / ours:.2f}x, by stopwatch {outside_plain / outside_ours:.2f}x")


if __name__ == "__main__":
    main(*sys.argv[1:])
