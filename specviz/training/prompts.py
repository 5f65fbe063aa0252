"""Training prompts with no data set: we give the first words, from `prompts.json`, and the model writes the rest."""

import json
import random
import re
from collections.abc import Callable, Sequence
from pathlib import Path

from specviz.inputs.prompt_files import Asked
from specviz.loading.tokenizer import Tokenizer
from specviz.training.material import Material

Continue = Callable[[Sequence[str], int], list[str]]  # samples a continuation of each text, of at most so many tokens

_WORDS = json.loads(Path(__file__).with_suffix(".json").read_bytes())
# How often each choice is made, relative to the others in its table.
_CHAT_TOPICS = {"questions": 2, "curious": 5, "tasks": 3}
_TOPICS = {"questions": 12, "curious": 18, "tasks": 20, "functions": 16, "code": 5, "arithmetic": 22, "translate": 7}
_LANGUAGES = {"German": 2, "French": 1, "Spanish": 1, "English": 1}
_PASSAGES_JOINED = {1: 10, 2: 4, 3: 3, 5: 1}
_STUB_PARTS = ((24, "\n", '\n    """'), (48, '"""', "\n    >>>"), (56, '"""', '\n    """'))
"""For a function's signature, its docstring and its examples: the most tokens, where to cut, and what comes next."""
_EXCERPT_CHARACTERS, _CHARACTERS_BEFORE_QUESTION = (1, 200, 400, 1000), 240
_ONE_SENTENCE_SHARE = 0.7  # of the requests for a function


class PromptWriter:
    def __init__(self, tokenizer: Tokenizer, continue_: Continue, rng: random.Random) -> None:
        self._continue, self._rng, self._chats = continue_, rng, tokenizer.chats
        chat = tokenizer.in_template([{"role": "user", "content": "\0"}]) if tokenizer.chats else ""
        self._user_turn = chat.split("\0")[0]
        self._passages: list[str] = []

    def chat(self, count: int) -> list[str]:
        """Open questions and requests, a sentence each. Their answers are the hardest to guess."""
        if not self._chats:
            return self.short(count)
        openings = [self._opening(self._draw(_CHAT_TOPICS)) for _ in range(count)]
        return [_first_sentence(prompt) for prompt in self._finish(openings, max_tokens=20, lead=self._user_turn)]

    def free(self, count: int) -> list[str]:
        """Whatever a chat model writes in an empty user turn, as in Magpie (Xu et al., 2024)."""
        return self._finish([""] * count, max_tokens=112, lead=self._user_turn) if self._chats else self.short(count)

    def short(self, count: int) -> list[str]:
        """Questions and tasks: chat, facts, code, arithmetic and translation."""
        if not self._chats:
            return self._finish(self._rng.choices(_WORDS["passages"] + _WORDS["questions"], k=count), max_tokens=32)
        topics = [self._draw(_TOPICS) for _ in range(count)]
        prompts = self._finish([self._opening(topic) for topic in topics], max_tokens=72, lead=self._user_turn)
        for index, topic in enumerate(topics):
            if topic == "curious" or (topic == "functions" and self._rng.random() < _ONE_SENTENCE_SHARE):
                prompts[index] = _first_sentence(prompts[index])
            elif topic == "arithmetic":
                prompts[index] = f"{prompts[index]}\n{self._any('show_working')}".strip()
        return prompts

    def stubs(self, count: int) -> list[str]:
        """Functions to complete, each from its signature and a docstring with examples."""
        verbs = self._rng.choices(_WORDS["verbs"] + _WORDS["stub_verbs"], k=count)
        stubs = [f"{self._any('imports')}def {verb}_" for verb in verbs]
        for max_tokens, end, then in _STUB_PARTS:
            endings = self._continue([f"```python\n{stub}" for stub in stubs], max_tokens)
            for index, ending in enumerate(endings):
                whole_lines = ending.split(end)[0].rsplit("\n", 1)[0]  # the last may have been cut off
                stubs[index] += whole_lines.rstrip() + then
        return [self._any("complete_stub").format(stub) if self._chats else stub for stub in stubs]

    def long(self, count: int) -> list[str]:
        """Passages. A chat model is asked a question about half of them, and to summarise or rewrite the others."""
        rng, half = self._rng, count // 2
        self._passages += self._finish(rng.choices(_WORDS["passages"], k=half), max_tokens=220)
        sizes = rng.choices(list(_PASSAGES_JOINED), list(_PASSAGES_JOINED.values()), k=count)
        chosen = [rng.sample(self._passages, min(size, len(self._passages))) for size in sizes]
        texts = ["\n".join(passages) for passages in chosen]
        if not self._chats:
            return texts
        excerpts = [rng.choice(passages)[:_CHARACTERS_BEFORE_QUESTION] for passages in chosen[:half]]
        openings = rng.choices(_WORDS["questions"], k=half)
        leads = [f"{self._user_turn}{excerpts[i]}\n\nQuestion: {openings[i]}" for i in range(half)]
        questions = [(openings[i] + ending).split("\n")[0] for i, ending in enumerate(self._continue(leads, 20))]
        asked = [self._any("ask_passage").format(texts[i], question) for i, question in enumerate(questions)]
        return asked + [self._any("about_passage").format(text) for text in texts[half:]]

    def own(self, material: Material) -> Asked:
        """One of the user's prompts, or an excerpt of their text. A chat model is asked about half of the excerpts."""
        if self._rng.random() < material.prompt_share:
            prompt = material.prompt(self._rng)
            return prompt if self._chats or isinstance(prompt, str) else prompt[-1]["content"]
        text = material.excerpt(self._rng, self._rng.choice(_EXCERPT_CHARACTERS))
        return self._any("about_passage").format(text) if self._chats and self._rng.random() < 0.5 else text

    def _any(self, list_name: str) -> str:
        return self._rng.choice(_WORDS[list_name])

    def _draw(self, weights: dict[str, int]) -> str:
        return self._rng.choices(list(weights), list(weights.values()))[0]

    def _opening(self, topic: str) -> str:
        if topic != "translate":
            return self._any(topic).format(name=self._any("names"), n=self._rng.randint(2, 60), verb=self._any("verbs"))
        source = self._draw(_LANGUAGES)
        target = self._rng.choice(["German", "French", "Spanish"]) if source == "English" else "English"
        return self._any(topic).format(source, target, self._rng.choice(_WORDS["languages"][source]))

    def _finish(self, openings: list[str], max_tokens: int, lead: str = "") -> list[str]:
        endings = self._continue([lead + opening for opening in openings], max_tokens)
        return [_whole_sentences(opening + ending) for opening, ending in zip(openings, endings, strict=True)]


def _whole_sentences(text: str) -> str:
    """Drop a last sentence that was cut off, unless it is most of the text."""
    end = max(text.rfind(mark) for mark in ".?!") + 1
    return (text[:end] if end > len(text) // 2 else text).strip()


def _first_sentence(text: str) -> str:
    return re.split(r"(?<=[.?!])\s|\n", text)[0]
