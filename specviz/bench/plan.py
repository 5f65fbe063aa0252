"""What a benchmark is to run: its prompts and its variants, all checked before any work. Imports no torch."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from specviz.bench.report import ALL
from specviz.drafters import catalogue
from specviz.drafters.function import Function
from specviz.errors import SpecvizError, shown
from specviz.inputs import prompt_files
from specviz.inputs.prompt import Prompt, TooLong, check
from specviz.inputs.prompt_files.contents import UNGROUPED, Entry, counted
from specviz.inputs.settings import SettingError, Settings, parse
from specviz.system.assets import ASSETS

if TYPE_CHECKING:
    from specviz.decoding.runner import Runner

Variant = tuple[Settings, Function | None]
_COMPARED = ("drafter", "draft_length", "tree")


@dataclass(frozen=True)
class Workload:
    entries: list[Entry]
    place: str
    """What an error calls an entry, given its line."""
    notes: tuple[str, ...] = ()
    """What was read from the user's file, and what was left out of it."""
    is_ours: bool = False

    @classmethod
    def read(cls, path: str | os.PathLike[str] | None, column: str | None = None) -> Workload:
        """Read a file of prompts or, with no path, our own."""
        if path is None and column:
            raise SpecvizError("--column chooses a column of your own file; give that with --prompts.")
        file = prompt_files.read(ASSETS / "prompts.jsonl" if path is None else os.fspath(path), column)
        notes = () if path is None else (f"Read {path}: {file.summary}.",)
        return cls(file.prompts, "Line {} of the prompts", notes, is_ours=path is None)

    @classmethod
    def of(cls, given: Any) -> Workload:
        """Read prompts in any form that `Engine.bench` takes."""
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
    lengths, tree = _several(given, "draft_length"), given.get("tree")
    shapes = [(length, tree) for length in lengths]
    if tree and len(lengths) > 1:
        shapes = [*((length, False) for length in lengths), ("auto", tree)]
    return [
        catalogue.parse(_seeded(given) | {"drafter": drafter, "draft_length": length, "tree": branches})
        for drafter in _several(given, "drafter")
        for length, branches in shapes
    ]


def _seeded(given: Mapping[str, Any]) -> dict[str, Any]:
    return {"seed": 0} | {name: value for name, value in given.items() if value is not None}


def _is_list(value: Any) -> bool:
    return isinstance(value, Iterable) and not isinstance(value, str | bytes) and not callable(value)


def _several(given: Mapping[str, Any], name: str) -> list[Any]:
    value: Any = given.get(name)
    if values := list(value) if _is_list(value) else [value]:
        return values
    raise SettingError(name, "is an empty list; give at least one.")


@dataclass(frozen=True)
class Question:
    group: str
    entry: Entry
    prompt: Prompt
    settings: Settings
    """Its row's own, overridden by those given for the whole benchmark."""

    def under(self, variant: Settings) -> Settings:
        return self.settings.changed(**{name: getattr(variant, name) for name in _COMPARED})


@dataclass(frozen=True)
class Entrant:
    """One row of the table: a variant, and the runner that has its drafter."""

    drafter: str
    """What the table calls the drafter."""
    runner: Runner
    settings: Settings
    function: Function | None


@dataclass(frozen=True)
class Plan:
    questions: list[Question]
    entrants: dict[str, Entrant]
    """By the name of their row in the table."""
    longest: int
    """The most tokens that any run can come to hold."""
    notes: list[str]

    @classmethod
    def make(
        cls,
        runner: Runner,
        workload: Workload,
        compared: Sequence[Variant],
        given: Mapping[str, Any],
        heads: Mapping[str, Runner] | None = None,
    ) -> Plan:
        """`given` are the settings that `compared` was made from.

        To compare sets of heads, `heads` has a runner of the same model for each, by its folder or hub id.
        """
        from specviz.decoding.run import Run  # imports torch

        questions = _questions(runner, workload, {name: given[name] for name in given if name not in _COMPARED})
        entrants = _entrants(runner, compared, heads or {})
        longest = max(questions, key=lambda each: len(each.prompt.token_ids) + each.settings.max_new_tokens)
        runs = [
            Run(each.runner, longest.prompt, longest.under(each.settings), None, each.function) for each in entrants
        ]
        notes = list(workload.notes)
        if left_out := len(workload.entries) - len(questions):
            notes.append(f"Left out {counted(left_out, 'prompt')} of our own, too long for this model's context.")
        if own := {name for entry in workload.entries for name in entry.settings if given.get(name) is None}:
            notes.append(f"Rows ran with their own {', '.join(sorted(own))}.")
        return cls(questions, _named(entrants), runs[0].capacity, notes)


def _questions(runner: Runner, workload: Workload, flags: Mapping[str, Any]) -> list[Question]:
    renamed = f"{ALL} (category)"  # `all` itself names the total
    while any(entry.group == renamed for entry in workload.entries):
        renamed += "'"
    questions = []
    for entry in workload.entries:
        try:
            asked, given = entry.request(flags)
            settings = parse(_seeded(given))
            prompt = runner.encode(check(asked, settings), settings)
        except SpecvizError as error:
            if workload.is_ours and isinstance(error, TooLong):
                continue
            raise SpecvizError(f"{workload.place.format(entry.line)}: {error}") from error
        questions.append(Question(renamed if entry.group == ALL else entry.group, entry, prompt, settings))
    if not questions:
        raise SpecvizError(f"None of our own prompts fits the context of {runner.name}; give shorter ones.")
    return questions


def _entrants(runner: Runner, compared: Sequence[Variant], heads: Mapping[str, Runner]) -> list[Entrant]:
    """Each set of heads runs the variants whose drafter uses it. Any other variant runs once."""
    entrants, entered = [], set[int]()
    folders = [Path(os.path.abspath(location)).name for location in heads]
    for folder, (location, own) in zip(folders, heads.items(), strict=True):
        fitting = [index for index, (settings, _) in enumerate(compared) if _uses_given_heads(own, settings)]
        if not fitting:
            raise SpecvizError(f"No drafter named uses the heads in {location}; add {next(iter(own.drafters))}.")
        name = folder if folders.count(folder) == 1 else location
        entrants += [Entrant(name, own, own.completed(compared[index][0]), None) for index in fitting]
        entered.update(fitting)
    for index, (settings, function) in enumerate(compared):
        if index not in entered:
            completed = runner.completed(settings, function)
            entrants.append(Entrant(str(completed.drafter), runner, completed, function))
    return entrants


def _uses_given_heads(runner: Runner, settings: Settings) -> bool:
    """A runner's default drafter is the one for its given heads."""
    return settings.drafter in (None, next(iter(runner.drafters)))


def _named(entrants: Sequence[Entrant]) -> dict[str, Entrant]:
    """A variant that is given twice runs once. Drafters that share a name, as lambdas do, are numbered."""
    named, namesakes = {}, dict[str, list[object]]()
    for entrant in entrants:
        settings, others = entrant.settings, namesakes.setdefault(entrant.drafter, [])
        if (identity := (entrant.runner, settings.drafter, entrant.function)) not in others:
            others.append(identity)
        drafter = f"{entrant.drafter} {index + 1}" if (index := others.index(identity)) else entrant.drafter
        length = settings.draft_length
        shape = "auto tree" if settings.tree else "auto" if length == "auto" else f"length {length}"
        named[f"{drafter}, {shape}"] = entrant
    return named
