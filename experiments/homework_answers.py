"""Write the homework's training texts: prompts and greedy answers, both by the model itself.

    python -m experiments.homework_answers

Texts are written many at a time, as `specviz train` writes them, so an answer may differ from plain decoding's.
"""

import json
import random
from difflib import SequenceMatcher
from pathlib import Path

import torch

from specviz.backends.base import LAST
from specviz.system.assets import SMALL_MODEL
from specviz.training import data
from specviz.training.evaluate import loops
from specviz.training.recipe import Recipe
from specviz.training.writing import ShardWriter, Writer

HOMEWORK = Path(__file__).parents[1] / "examples/homework"
RECIPE = Recipe(prompts=("short", "chat"), answer_tokens=112, sampled_share=0)
NUM_BATCHES, BATCH_SIZE = 5, 96
TOO_ALIKE = 0.6


def resembles(prompt: str, other: str) -> bool:
    """Whether two prompts share most of their words, in order."""
    return SequenceMatcher(None, prompt.lower().split(), other.lower().split()).ratio() >= TOO_ALIKE


def main() -> None:
    scoring_prompts = json.loads((HOMEWORK / "scoring_prompts.json").read_bytes())
    loaded = data.load(SMALL_MODEL, torch.device("cpu"))
    writer, tokenizer = Writer(loaded, (LAST,)), loaded.tokenizer
    before, after = tokenizer.in_template([{"role": "user", "content": "\0"}]).split("\0")
    answers = {}
    for index in range(NUM_BATCHES):
        for text in ShardWriter(writer, writer, RECIPE).write(index, BATCH_SIZE):
            if not text.is_answer or loops(text):
                continue
            asked = tokenizer.source.decode(text.tokens[: text.prompt_length])
            prompt = asked.removeprefix(before).removesuffix(after)
            if not any(resembles(prompt, each) for each in scoring_prompts):
                answers[prompt] = tokenizer.source.decode(text.answer)
    lines = [json.dumps({"prompt": prompt, "answer": answer}) + "\n" for prompt, answer in answers.items()]
    random.Random(0).shuffle(lines)  # so that the first few are a fair sample
    (HOMEWORK / "training_texts.jsonl").write_text("".join(lines), encoding="utf-8")


if __name__ == "__main__":
    main()
