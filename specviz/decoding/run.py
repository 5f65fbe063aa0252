"""One run, from a checked prompt to its trace. After a fault it goes on from its last whole round."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

from specviz.decoding import resuming, tunable
from specviz.decoding.decoder import Decoder
from specviz.decoding.graph.round import GraphFailure
from specviz.decoding.prefill import PrefixCache
from specviz.decoding.recording import shape_of
from specviz.decoding.resuming import Resume
from specviz.decoding.runner import Runner
from specviz.decoding.text import Text
from specviz.decoding.timing import undisturbed
from specviz.drafters import catalogue
from specviz.drafters.function import Function
from specviz.errors import SpecvizError
from specviz.inputs import prompt as prompts
from specviz.inputs.settings import Settings
from specviz.loading import devices
from specviz.loading.tokenizer import Detokenizer
from specviz.system import forks
from specviz.traces import reading
from specviz.traces.trace import DraftTable, Round, Trace

_NOT_TUNABLE = "The model chose another token on a second reading of the text, so it is not tunable."


class Run:
    """One prompt's generation. The constructor only checks the input, and `steps` does the work."""

    _text: Text
    """The text as the last finished round left it, so that a failure in mid-round loses nothing."""
    _rounds: list[Round]
    _prefill_charged: bool
    """Whether an earlier round was charged for the drafter's prefill."""

    def __init__(
        self,
        runner: Runner,
        prompt: prompts.Prompt,
        settings: Settings,
        resume: Resume | None = None,
        function: Function | None = None,
        prefix_cache: PrefixCache | None = None,
    ) -> None:
        """`function` is the user's own drafter, if they gave one."""
        forks.check()
        self.runner = self._began_on = runner
        self.prompt, self.settings, self._function = prompt, runner.completed(settings, function), function
        self.factory = runner.factory_for(self.settings, function)
        self._prefix_cache = prefix_cache or PrefixCache(max_bytes=0)
        self._notes = [*runner.notes, *prompt.notes, *(resume.notes if resume else ())]
        self._prefill_seconds = 0.0
        self._gpu_failed_before = False
        self._drafter_notes: list[str] = []
        self._draft_table: DraftTable | None = None
        self._resume(resume or Resume())
        self.capacity = self._text.capacity
        num_kv_caches = (2 + self.factory.has_kv_cache) * (2 if self.settings.tunable else 1)
        self.cache_bytes = num_kv_caches * runner.model.cache_bytes(self.capacity)

    @classmethod
    def of(cls, runner: Runner, asked: Any, given: Mapping[str, Any], earlier: Any = None) -> Run:
        """Make a run from a user's unchecked prompt and settings. `earlier` is a trace, or its dict, to resume."""
        if earlier is not None and not isinstance(earlier, Trace):
            earlier = reading.from_dict(earlier, "resume")
        settings, function = catalogue.parse(given if earlier is None else resuming.inherited(earlier, given))
        settings = runner.completed(settings, function)
        prompt = runner.encode(prompts.check(asked, settings), settings)
        resume = earlier and resuming.of_trace(earlier, runner.setup.target, runner.hardware, prompt, settings)
        return cls(runner, prompt, settings, resume, function)

    def steps(self) -> Iterator[Round | None]:
        """Yield each new round, and None after any other piece of work. A failed GPU gives way to the CPU."""
        steps = self._decode()
        while True:
            forks.check()
            with undisturbed():
                try:
                    step = next(steps)
                except StopIteration:
                    return
                except RuntimeError as error:
                    steps, step = self._recover(error), None
            yield step

    def _recover(self, error: RuntimeError) -> Iterator[Round | None]:
        """The steps that go on from the last whole round, if there is a way around this error."""
        if reason := self.runner.gpu_fault(error):
            return self._decode_again(reason)
        if not isinstance(error, GraphFailure):
            raise error
        self.runner.give_up_graphs(error)
        self._note_graphs(error.settings)
        return self._decode()

    def _note_graphs(self, settings: Settings) -> None:
        if (note := self.runner.graph_note(settings)) and note not in self._notes:
            self._notes.append(note)

    def _decode(self) -> Iterator[Round | None]:
        """Extend the text to its end."""
        if self.runner.gpu_lost:
            self._move_to_cpu(f"{self.runner.gpu_lost}, so the model runs on the CPU.")
        self._note_graphs(self.settings)
        if not self._text.finish_reason:
            yield from self._decode_rounds()
        if self.settings.tunable and len(self._text.new_tokens) > 1:
            self._draft_table = yield from tunable.tabulate(self.runner, self.factory, self.settings, self._text)
            if self._draft_table is None:
                self._notes.append(_NOT_TUNABLE)

    def _decode_rounds(self) -> Iterator[Round | None]:
        text = self._text.copy()
        decoder = Decoder(self.runner, self.factory, self.settings, text)
        prefix = yield from decoder.prefill(self._prefix_cache)
        self._text, self._prefill_seconds = text.copy(), prefix.seconds
        if text.finish_reason:
            return
        drafter_prefill_seconds = yield from decoder.prefill_drafter(prefix)
        while not text.finish_reason:
            self._rounds.append(decoder.next_round(0.0 if self._prefill_charged else drafter_prefill_seconds))
            self._text, self._prefill_charged = text.copy(), self._prefill_charged or bool(self.settings.draft_length)
            self._drafter_notes = self.factory.mismatch_notes(self.settings, *decoder.speculation.first_guesses)
            yield self._rounds[-1]

    def _resume(self, resume: Resume) -> None:
        """Take these tokens and rounds as the run so far."""
        runner, tokens = self.runner, resume.token_ids
        text = Text(self.prompt.token_ids, runner.tokenizer, self.settings, runner.model.context)
        if not all(type(token) is int and 0 <= token < len(runner.model.lm_head) for token in tokens):
            raise SpecvizError(f"The text to resume holds tokens that {runner.name} does not have; start afresh.")
        if len(tokens) > text.num_remaining:
            raise SpecvizError(f"The text to resume already has {len(tokens)} new tokens; raise max_new_tokens.")
        for token in tokens:
            if text.finish_reason:
                raise SpecvizError("The text to resume goes on past a stop string or an end token; start afresh.")
            text.append(token)
        # A round that ended its text in mid-character is spelled again, now that the character may be finished.
        detokenizer = Detokenizer(runner.tokenizer)
        detokenizer.add(tokens[:1], final=False)
        self._rounds = []
        for round_ in resume.rounds:
            final = bool(text.finish_reason) and round_ is resume.rounds[-1]
            self._rounds.append(replace(round_, texts=detokenizer.add(round_.token_ids, final)))
        self._text, self._prefill_charged = text, resume.prefill_charged

    def _decode_again(self, reason: str) -> Iterator[Round | None]:
        """Resume from the last whole round. A GPU that was only short of memory gets one more try."""
        self._prefix_cache.clear()
        self.runner.free_memory()
        if self._gpu_failed_before or self.runner.gpu_lost:
            where = f"from round {len(self._rounds) + 1} on, " if self._rounds else ""
            self._move_to_cpu(f"{reason}, so {where}this run used the CPU.")
        self._gpu_failed_before = True
        self._resume(Resume(self._text.new_tokens, self._prefill_charged, self._rounds))
        yield from self._decode()

    def _move_to_cpu(self, note: str) -> None:
        self._notes.append(note)
        self.runner = self.runner.on_cpu
        self.factory = self.runner.factory_for(self.settings, self._function)
        if not self._rounds:
            self._began_on = self.runner

    def rounds(self) -> Iterator[Round]:
        return (step for step in self.steps() if step)

    def finish(self) -> Trace:
        for _ in self.steps():
            pass
        return self.trace()

    def texts(self) -> Iterator[str]:
        """The answer, piece by piece. What may yet turn out to begin a stop string is held back."""
        held, num_given = None, 0
        for round_ in self.rounds():
            held = self.trace().spelled() if held is None else held + "".join(round_.texts)
            if safe := self._text.before_any_stop(held):
                held, num_given = held.removeprefix(safe), num_given + len(safe)
                yield safe
        if rest := self._text.written()[num_given:]:
            yield rest

    def trace(self) -> Trace:
        """The run so far. Until it has ended, its finish reason is `cancelled`."""
        model, tokens = self._began_on.model, self._text.new_tokens
        alone = len(tokens) == 1 and bool(self._text.finish_reason)
        return Trace(
            model=self.runner.name,
            device=str(model.device),
            dtype=devices.dtype_name(model.dtype),
            hardware=self._began_on.hardware,
            compute_path=model.backend,
            settings=self.settings.to_dict(),
            prompt=self.prompt.text,
            prompt_token_ids=self.prompt.token_ids,
            token_ids=tokens,
            first_text="".join(Detokenizer(self.runner.tokenizer).add(tokens[:1], alone)),
            text=self._text.written(),
            finish_reason=self._text.finish_reason or "cancelled",
            rounds=list(self._rounds),
            prefill_seconds=self._prefill_seconds,
            notes=[*self._notes, *self._drafter_notes],
            messages=self.prompt.messages,
            draft_table=self._draft_table,
            model_shape=shape_of(model),
        )
