"""Training prompts with no data set: we give the first words, and the model writes the rest."""

from __future__ import annotations

import random
import re
from collections.abc import Callable, Sequence

from specviz.inputs.prompt_files import Asked
from specviz.loading.tokenizer import Tokenizer
from specviz.training.material import Material

Continue = Callable[[Sequence[str], int], list[str]]
"""Samples a continuation of each text, of at most so many tokens."""


def _split(text: str) -> list[str]:
    return [part.strip().replace("\\n", "\n") for part in text.split("|")]


_LANGUAGES = {
    "German": _split("Die|Der|Das|Ein|Wir haben|Nach dem|Im Jahr|Es ist|Auch die|Am Montag|Ich|Bei der|Sie"),
    "French": _split("Le|La|Les|Nous avons|Il y a|Dans le|Je|Selon"),
    "Spanish": _split("El|La|Los|En el|Cuando|Hay|Una"),
    "English": _split("The|We|Last year,|She|Many|I would|Our"),
}
_TRANSLATE = _split(
    "Translate {0} to {1}: {2}|Translate this from {0} into {1}:\\n{2}|What is this in {1}? {2}"
    "|Please translate into {1}: {2}|{0} to {1}: {2}"
)
_QUESTIONS = _split(
    "Who|Who was|Who wrote|Who won|Who played|Who is the|When did|When was|Where is|Where did|Where does|What is"
    "|What is the|What are|What was the|What does|Which|Which country|How many|How long|How does|How do|Why is|Why do"
    "|What year|What happens|What is the difference between|who|when did|where is|what is the|how many|Is|Can"
)
_CURIOUS = _split(
    "Why is|Why do|Why does|Why are|How do|How does|How can I|How do I|What is|What are|What causes|What makes|Who was"
    "|What should I|Is it|Should I|Can you explain|Explain|Tell me about|Tell me a|Write a poem about"
    "|Write a story about|Write a haiku about|Give me tips for|Give me an idea for|Suggest a|Recommend a"
    "|What is the best way to|Describe"
)
_TASKS = _split(
    "Write a|Write a short story|Write a poem|Write an email|Write a blog post|Draft a|Compose a|Describe|Explain"
    "|Explain how|Give me|List|List five|Suggest|Compare|Discuss|Imagine you are|Pretend you are|You are a|Act as"
    "|Help me|How can I|I need|I have|I am|My|Can you|Could you|Tell me about|Create a|Provide|Suppose|Given|Design"
    '|Rewrite this sentence: "|Correct the grammar: "|Extract the|Classify|Plan a|What would|In'
)
_FUNCTIONS = _split(
    "Write a function to {verb}|Write a Python function that takes|Write a Python function to {verb}"
    "|Write a function that|Write a Python program to {verb}|In Python, how do I {verb}|Implement a function to {verb}"
)
_VERBS = _split(
    "find|count|check|remove|sort|convert|calculate|get|merge|reverse|split|replace|sum|filter|extract|generate|compare"
    "|group|flatten|rotate|swap|multiply|parse|match|add|return"
)
_IMPORTS = ["", "", "", "from typing import List\n\n\n", "import math\n\n\n"]
_COMPLETE = _split(
    "Complete this function:\\n```python\\n{0}\\n```"
    "|Write the whole function, so that the examples pass.\\n```python\\n{0}\\n```"
    "|Solve this problem in Python:\\n```python\\n{0}\\n```|Implement the following.\\n\\n{0}"
    "|```python\\n{0}\\n```\\nGive a correct solution, with tests."
)
_CODE = _split(
    "Write a Python function|Write a function that|Write a program|Implement a|How do I|Write a JavaScript"
    "|Write a C++ program|Write a SQL query|Fix this code:\\n```python\\ndef|Explain this code:\\n```python\\n"
    "|Write a Python class|Return JSON for"
)
_ARITHMETIC = _split(
    "{name} has {n}|{name} buys {n}|{name} earns ${n}|{name} is {n} years|{name} spends {n}|{name} wants to|{name} and"
    "|A store sells|A farmer has {n}|There are {n}|A train travels|A school has {n}|If {n}|A box contains {n}"
    "|A rectangle|Every day, {name}|Solve|Calculate|Find the|What is {n}|What is the probability|A recipe needs {n}"
)
_WORKING = _split(
    "||Think step by step.|Show your working.|Explain each step, then give the answer.|Reason it through."
)
_NAMES = _split("Tom|Maria|John|Aisha|Ben|Lily|Carlos|Emma|Mark|Priya|Jack|Sara|Wei|Nina|James|Olivia|Sam|Ruth")
_PASSAGES = _split(
    "LONDON -|WASHINGTON -|NEW YORK -|Police said|A man who|A woman has|Officials in|The government announced"
    "|Scientists have|The company said on|A 34-year-old|The mother of|The club's manager|The champion"
    "|On Tuesday, a court|Residents of|The president|The actor|Doctors at|The film|The album|The television series"
    "|The novel|The city of"
    "|The Battle of|The river|The history of|In 1964,|In 2012,|He was born in|She began her career|The season|The song"
    "|The species|The team won|The island|The human|The United States|Dear|Last week I|Once upon a time|Researchers"
)
_READ = _split(
    "Summarize: {0}|Summarize this article:\\n\\n{0}|{0}\\n\\nSummarize the text above.|Give a short summary. {0}"
    "|{0}\\n\\nWhat are the main points?|Rewrite this more simply:\\n\\n{0}"
    "|{0}\\n\\nList the names and dates mentioned.|Write a summary of the following.\\n{0}"
)
_ASK = _split(
    "{0}\\n{1}|{0}\\n\\nQuestion: {1}|Read this and answer the question.\\n\\n{0}\\n\\n{1}|{1}\\n\\nContext: {0}"
)


class PromptWriter:
    def __init__(self, tokenizer: Tokenizer, continue_: Continue, rng: random.Random) -> None:
        self._continue, self._rng = continue_, rng
        self._chats = tokenizer.chats
        self._user_turn = (
            tokenizer.in_template([{"role": "user", "content": "\0"}]).split("\0")[0] if tokenizer.chats else ""
        )
        self._passages: list[str] = []

    def chat(self, count: int) -> list[str]:
        """Open questions and requests, a sentence each. Their answers are the hardest to guess."""
        if not self._chats:
            return self.short(count)
        kinds = self._rng.choices([_QUESTIONS, _CURIOUS, _TASKS], [2, 5, 3], k=count)
        prompts = self._finish([self._opening(kind) for kind in kinds], 20, self._user_turn)
        return [_first_sentence(prompt) for prompt in prompts]

    def short(self, count: int) -> list[str]:
        """Questions and tasks: chat, facts, code, arithmetic and translation."""
        rng = self._rng
        if not self._chats:
            return self._finish(rng.choices(_PASSAGES + _QUESTIONS, k=count), 32)
        kinds = rng.choices(
            [_QUESTIONS, _CURIOUS, _TASKS, _FUNCTIONS, _CODE, _ARITHMETIC, _TRANSLATE],
            [12, 18, 20, 16, 5, 22, 7],
            k=count,
        )
        prompts = self._finish([self._opening(kind) for kind in kinds], 72, self._user_turn)
        for index, kind in enumerate(kinds):
            if kind is _CURIOUS or (kind is _FUNCTIONS and rng.random() < 0.7):
                prompts[index] = _first_sentence(prompts[index])
            elif kind is _ARITHMETIC:
                prompts[index] = f"{prompts[index]}\n{rng.choice(_WORKING)}".strip()
        return prompts

    def stubs(self, count: int) -> list[str]:
        """Functions to complete, each from its signature and a docstring with examples."""
        rng = self._rng
        stubs = [
            f"{rng.choice(_IMPORTS)}def {rng.choice([*_VERBS, 'is', 'has', 'max', 'longest'])}_" for _ in range(count)
        ]
        for limit, end, then in ((24, "\n", '\n    """'), (48, '"""', "\n    >>>"), (56, '"""', '\n    """')):
            endings = self._continue([f"```python\n{stub}" for stub in stubs], limit)
            stubs = [stub + _whole_lines(more.split(end)[0]) + then for stub, more in zip(stubs, endings, strict=True)]
        return [rng.choice(_COMPLETE).format(stub) if self._chats else stub for stub in stubs]

    def long(self, count: int) -> list[str]:
        """Passages to summarise, rewrite or answer a question about."""
        rng = self._rng
        self._passages += self._finish(rng.choices(_PASSAGES, k=count // 2), 220)
        sizes = rng.choices([1, 2, 3, 5], [10, 4, 3, 1], k=count)
        chosen = [rng.sample(self._passages, min(size, len(self._passages))) for size in sizes]
        texts = ["\n".join(passages) for passages in chosen]
        if not self._chats:
            return texts
        asked = count // 2
        leads = [f"{self._user_turn}{rng.choice(passages)[:240]}\n\nQuestion: " for passages in chosen[:asked]]
        openings = rng.choices(_QUESTIONS, k=asked)
        endings = self._continue([lead + opening for lead, opening in zip(leads, openings, strict=True)], 20)
        questions = [(opening + ending).split("\n")[0] for opening, ending in zip(openings, endings, strict=True)]
        return [rng.choice(_ASK).format(text, question) for text, question in zip(texts, questions, strict=False)] + [
            rng.choice(_READ).format(text) for text in texts[asked:]
        ]

    def own(self, material: Material, count: int) -> list[Asked]:
        """The user's prompts, or excerpts of their text. A chat model is asked to work on half of the excerpts."""
        rng = self._rng

        def one() -> Asked:
            if rng.random() < material.prompt_share:
                prompt = material.prompt(rng)
                return prompt if self._chats or isinstance(prompt, str) else prompt[-1]["content"]
            text = material.excerpt(rng, rng.choice([1, 200, 400, 1000]))
            return rng.choice(_READ).format(text) if self._chats and rng.random() < 0.5 else text

        return [one() for _ in range(count)]

    def _opening(self, kind: list[str]) -> str:
        rng = self._rng
        if kind is not _TRANSLATE:
            return rng.choice(kind).format(name=rng.choice(_NAMES), n=rng.randint(2, 60), verb=rng.choice(_VERBS))
        source = rng.choices(list(_LANGUAGES), [4, 2, 2, 2])[0]
        target = rng.choice(list(_LANGUAGES)[:-1]) if source == "English" else "English"
        return rng.choice(kind).format(source, target, rng.choice(_LANGUAGES[source]))

    def _finish(self, openings: list[str], max_tokens: int, lead: str = "") -> list[str]:
        endings = self._continue([lead + opening for opening in openings], max_tokens)
        return [_whole_sentences(opening + ending) for opening, ending in zip(openings, endings, strict=True)]


def _whole_sentences(text: str) -> str:
    """Drop a last sentence that was cut off, unless it is most of the text."""
    end = max(text.rfind(mark) for mark in ".?!") + 1
    return (text[:end] if end > len(text) // 2 else text).strip()


def _first_sentence(text: str) -> str:
    return re.split(r"(?<=[.?!])\s|\n", text)[0]


def _whole_lines(text: str) -> str:
    """Drop a last line that may have been cut off, unless it is the only one."""
    return text.rsplit("\n", 1)[0].rstrip()
