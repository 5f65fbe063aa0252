"""What a benchmark is to run: its prompts and its variants, all checked before any work. Imports no torch."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from specviz.bench.report import ALL
from specviz.drafters import catalogue
from specviz.drafters.function import Function
from specviz.errors import SpecvizError, shown
from specviz.inputs import prompt_files
from specviz.inputs.prompt import Prompt, TooLong, check
from specviz.inputs.prompt_files.contents import UNGROUPED, Entry, counted
from specviz.inputs.settings import SettingError, Settings
from specviz.system.assets import ASSETS

if TYPE_CHECKING:
    from specviz.decoding.runner import Runner

Variant = tuple[Settings, Function | None]


@dataclass(frozen=True)
class Workload:
    entries: list[Entry]
    place: str
    """What an error calls an entry, given its line."""
    summary: str = ""
    """What was read from the user's file."""
    is_ours: bool = False

    @classmethod
    def read(cls, path: str | os.PathLike[str] | None, column: str | None = None) -> Workload:
        """With no path, our own prompts."""
        if path is None and column:
            raise SpecvizError("--column chooses a column of your own file; give that with --prompts.")
        file = prompt_files.read(ASSETS / "prompts.jsonl" if path is None else os.fspath(path), column)
        summary = "" if path is None else f"Read {path}: {file.summary}."
        return cls(file.prompts, "Line {} of the prompts", summary, is_ours=path is None)

    @classmethod
    def of(cls, given: Any) -> Workload:
        """Whatever `Engine.bench` takes."""
        if isinstance(given, str) and not os.path.exists(given):
            raise SpecvizError(f"There is no file {shown(given)}; check the path, or put a single prompt in a list.")
        if given is None or isinstance(given, str | os.PathLike):
            return cls.read(given)
        groups = given if isinstance(given, Mapping) else {UNGROUPED: given}
        if not all(map(_is_list, groups.values())):
            raise SpecvizError(f"prompts must be a list, lists by category, or a file's path, not {shown(given)}.")
        asked = [(str(group), prompt) for group, prompts in groups.items() for prompt in prompts]
        if not asked:
            raise SpecvizError("There are no prompts to measure; give at least one.")
        return cls([Entry(group, prompt, number) for number, (group, prompt) in enumerate(asked, 1)], "Prompt {}")


def variants(given: Mapping[str, Any]) -> list[Variant]:
    """Every drafter at every length. Beside a list of lengths, a tree is one more entry."""
    given = {name: value for name, value in given.items() if value is not None}
    lengths, tree = _several(given, "draft_length", "auto"), given.get("tree")
    shapes = [(length, False if tree and len(lengths) > 1 else tree) for length in lengths]
    if tree and len(lengths) > 1:
        shapes.append(("auto", tree))
    return [
        catalogue.parse({"seed": 0, **given, "drafter": drafter, "draft_length": length, "tree": branching})
        for drafter in _several(given, "drafter", None)
        for length, branching in shapes
    ]


def _is_list(value: Any) -> bool:
    return isinstance(value, Iterable) and not isinstance(value, str | bytes) and not callable(value)


def _several(given: Mapping[str, Any], name: str, default: Any) -> list[Any]:
    value = given.get(name, default)
    if values := list(value) if _is_list(value) else [value]:
        return values
    raise SettingError(name, "is an empty list; give at least one.")


@dataclass(frozen=True)
class Question:
    group: str
    line: int
    prompt: Prompt


@dataclass(frozen=True)
class Plan:
    questions: list[Question]
    variants: dict[str, Variant]
    """By the name of their row."""
    longest: int
    """The most tokens that any run can come to hold."""
    notes: list[str]

    @classmethod
    def make(cls, runner: Runner, workload: Workload, compared: Sequence[Variant]) -> Plan:
        from specviz.decoding.run import Run  # imports torch

        questions = _questions(runner, workload, compared[0][0])
        longest = max((question.prompt for question in questions), key=lambda prompt: len(prompt.token_ids))
        runs = [(Run(runner, longest, settings, function=function), function) for settings, function in compared]
        named = _named([(run.settings, function) for run, function in runs])
        left_out = len(workload.entries) - len(questions)
        note = f"Left out {counted(left_out, 'prompt')} of our own, too long for this model's context."
        return cls(questions, named, runs[0][0].capacity, [note] if left_out else [])


def _questions(runner: Runner, workload: Workload, settings: Settings) -> list[Question]:
    renamed = f"{ALL} (category)"  # `all` itself names the total
    while any(entry.group == renamed for entry in workload.entries):
        renamed += "'"
    questions = []
    for entry in workload.entries:
        try:
            prompt = runner.encode(check(entry.text, settings), settings)
        except SpecvizError as error:
            if workload.is_ours and isinstance(error, TooLong):
                continue
            raise SpecvizError(f"{workload.place.format(entry.line)}: {error}") from error
        questions.append(Question(renamed if entry.group == ALL else entry.group, entry.line, prompt))
    if not questions:
        raise SpecvizError(f"None of our own prompts fits the context of {runner.name}; give shorter ones.")
    return questions


def _named(compared: Sequence[Variant]) -> dict[str, Variant]:
    """A variant that is given twice runs once. Functions that share a name, as lambdas do, are numbered."""
    named, namesakes = {}, dict[str | None, list[Function | None]]()
    for settings, function in compared:
        if function not in (others := namesakes.setdefault(settings.drafter, [])):
            others.append(function)
        drafter = f"{settings.drafter} {index + 1}" if (index := others.index(function)) else settings.drafter
        length = settings.draft_length
        shape = "auto tree" if settings.tree else "auto" if length == "auto" else f"length {length}"
        named[f"{drafter}, {shape}"] = settings, function
    return named
