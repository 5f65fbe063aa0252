"""Texts to learn from. SmolLM2-135M-Instruct wrote both the prompts and the answers, so many of them are wrong."""

import json
from pathlib import Path
from typing import Any


def training_texts(tokenizer: Any) -> list[tuple[list[int], list[int]]]:
    """The token ids of each prompt, in its chat template, and of its answer. No scoring prompt is among them."""
    texts = []
    for line in Path(__file__).with_name("training_texts.jsonl").read_bytes().splitlines():
        text = json.loads(line)
        chat = [{"role": "user", "content": text["prompt"]}]
        prompt = tokenizer.apply_chat_template(chat, tokenize=False, add_generation_prompt=True)
        texts.append((tokenizer.encode(prompt), tokenizer.encode(text["answer"])))
    return texts
