"""The engine. Python's users call `generate` and its kin; the command line and the page call the steps beneath."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from specviz import prompt as prompts
from specviz import trace_reading
from specviz.decoding.decoder import Decoder
from specviz.decoding.prefixes import Prefixes
from specviz.drafters import catalogue
from specviz.drafters.function import Function, UsersFunction, name_of
from specviz.engine import forks
from specviz.engine.recovery import Recovery
from specviz.engine.run import Resume, Run
from specviz.engine.setup import Location, Setup, Spec, assemble
from specviz.errors import SpecvizError
from specviz.models.loading import Progress
from specviz.prompt import Prompt
from specviz.settings import SettingError, Settings
from specviz.trace import Round, Trace

if TYPE_CHECKING:
    from specviz.measuring.report import Report

Asked = str | Sequence[Mapping[str, str]]
Earlier = Trace | dict[str, Any] | None
_LONGEST_TOKEN = 128  # characters; lets us refuse a huge prompt without tokenising it


def load(
    model: Location | None = None,
    *,
    device: str | None = None,
    dtype: str | None = None,
    heads: Location | None = None,
    draft_model: Location | None = None,
    backend: str | None = None,
) -> Engine:
    """Load a causal language model by hub id or folder, check it and warm it up.

    `heads` is a folder or hub id: made by `specviz train`, or EAGLE-3 or DFlash. SmolLM2 comes with its own.
    `draft_model` is a smaller model with the same tokenizer, for the `model` drafter.
    `backend` is `tuned`, `static` or `transformers`; by default, the best that fits.
    """
    return Engine(Spec(model, device, dtype, heads, draft_model, backend))


class Engine:
    """A model that decodes speculatively. Get one from `load`; threads may share it."""

    def __init__(
        self, spec: Spec, progress: Progress = lambda _: None, prefixes: Prefixes | None = None,
        assembled: Setup | None = None,
    ) -> None:  # fmt: skip
        forks.check()
        self.setup = assembled or assemble(spec, progress)
        self.name, self._tokenizer = self.setup.parts.target.name, self.setup.parts.target.tokenizer
        self._prefixes = prefixes or Prefixes(max_bytes=0)
        self.recovery = Recovery(self.setup, replace(spec, model=self.name), self._prefixes)

    @property
    def tokenizer(self) -> Any:
        """transformers' own."""
        return self._tokenizer.source

    def generate(self, prompt: Asked, *, resume: Earlier = None, **settings: Any) -> Trace:
        """Decode a text or a list of messages. docs/reference.md lists the settings.

        With `resume`, keep that trace's rounds and go on from them, with its settings but for those given.
        """
        return self.run(prompt, settings, resume).finish()

    def stream(self, prompt: Asked, *, resume: Earlier = None, **settings: Any) -> Iterator[Round]:
        """The same run, a new round at a time. Nothing is computed ahead of the reader."""
        return (step for step in self.run(prompt, settings, resume).steps() if step is not None)

    def stream_text(self, prompt: Asked, *, resume: Earlier = None, **settings: Any) -> Iterator[str]:
        """The same run as pieces of text, which add up to the trace's."""
        return self.run(prompt, settings, resume).texts()

    def bench(
        self, prompts: Iterable[Asked] | Mapping[str, Iterable[Asked]] | Location | None = None, *,
        stock: bool = False, **settings: Any,
    ) -> Report:  # fmt: skip
        """Measure a list of prompts, lists by category, a prompt file, or by default our own prompts.

        `drafter` and `draft_length` take lists, and every drafter runs at every length.
        `stock` also times stock transformers. The report shows as a table, and `to_dict()` is bench.json.
        """
        from specviz.measuring.bench import measure  # late, since the benchmark is built on the engine

        return measure(self, prompts, settings, stock)

    def __repr__(self) -> str:
        return f"<Engine of {self.name} on {self.setup.hardware}; drafters: {', '.join(self.setup.drafters)}>"

    # The rest is internal.

    def run(self, asked: Asked, given: Mapping[str, Any], earlier: Earlier = None) -> Run:
        """Parse, tokenise and start."""
        if earlier is not None and not isinstance(earlier, Trace):
            earlier = trace_reading.from_dict(earlier, "resume")
        settings, function = catalogue.parse(given if earlier is None else _inherited(earlier, given))
        prompt = self.encode(prompts.check(asked, settings), settings)
        return self.start(
            prompt, settings, Resume() if earlier is None else self._resume(earlier, prompt, settings), function
        )

    def encode(self, checked: str | prompts.Messages, settings: Settings) -> Prompt:
        model, tokenizer = self.setup.model, self._tokenizer
        huge = prompts.num_characters(checked, settings) > model.context * _LONGEST_TOKEN
        token_ids = [] if huge else tokenizer.prompt(checked, settings.system, settings.raw)
        if not 0 < len(token_ids) < model.context:
            raise prompts.TooLong(
                f"The prompt does not fit the {model.context:,}-token context of {self.name}; shorten it."
            )
        if max(token_ids) >= len(model.embedding):
            raise SpecvizError(
                f"The prompt holds a token that {self.name} has no embedding for; remove special tokens."
            )
        if not isinstance(checked, str):
            return Prompt(checked[-1]["content"], checked, token_ids)
        twice = not settings.raw and tokenizer.looks_templated(checked)
        note = "The prompt already holds the chat template's marks, and was templated again; turn raw on to avoid that."
        return Prompt(checked, None, token_ids, (note,) * twice)

    def start(
        self, prompt: Prompt, settings: Settings, resume: Resume | None = None, function: Function | None = None,
        prefixes: Prefixes | None = None,
    ) -> Run:  # fmt: skip
        """`function` drafts, if there is one."""
        forks.check()
        setup, model = self.setup, self.setup.model
        settings = settings.changed(drafter=name_of(function) if function else self._drafter(settings))
        if (settings.exit_layer or 0) > model.num_layers:
            raise SettingError("exit_layer", f"is too deep: {self.name} has {model.num_layers} layers.")
        if settings.tree and not model.branches:
            raise SpecvizError(f"The attention of {self.name} cannot check a tree; turn tree off.")

        def decoder_on(setup: Setup) -> Decoder:
            kind = UsersFunction(setup.parts, function) if function else setup.drafters[str(settings.drafter)]
            kind.prepare(settings)
            return Decoder(kind, self._tokenizer, setup.prices, prefixes or self._prefixes, setup.taps)

        return Run(setup, self.recovery, decoder_on, prompt, settings, resume or Resume())

    def _drafter(self, settings: Settings) -> str:
        if settings.drafter in self.setup.unfit:
            raise SpecvizError(f"{self.setup.unfit[settings.drafter]} Or use {next(iter(self.setup.drafters))}.")
        return settings.drafter or next(iter(self.setup.drafters))

    def _resume(self, trace: Trace, prompt: Prompt, settings: Settings) -> Resume:
        if trace.prompt != prompt.text:
            raise SpecvizError("The trace to resume has another prompt; pass the prompt that it was made with.")
        if os.path.realpath(trace.model) != os.path.realpath(self.name):  # a folder has many spellings
            raise SpecvizError(f"The trace to resume was made by {trace.model}; load that model, or start afresh.")
        if trace.prompt_token_ids != prompt.token_ids:
            raise SpecvizError(
                "The trace to resume has other messages, system or raw; pass those that it was made with."
            )
        same_drafter = trace.settings["drafter"] == (settings.drafter or self._drafter(settings))
        return Resume(trace.token_ids, same_drafter and any(each.draft_length for each in trace.rounds), trace.rounds)


def _inherited(trace: Trace, given: Mapping[str, Any]) -> dict[str, Any]:
    inherited = dict(trace.settings)
    if given.get("draft_length") not in (None, "auto"):
        inherited.pop("tree", None)
    if "drafter" not in given and inherited["drafter"] not in catalogue.KINDS:
        raise SpecvizError(
            f"The trace to resume was drafted by the function {inherited['drafter']}; pass it, or another, as drafter."
        )
    return {**inherited, **given}
