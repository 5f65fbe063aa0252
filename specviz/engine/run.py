"""One run, from a checked prompt to its trace."""

from __future__ import annotations

import threading
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace

from specviz.decoding.decoder import Decoder, Started
from specviz.decoding.text import Text
from specviz.decoding.timing import collector_paused
from specviz.engine import forks
from specviz.engine.mismatch import Watch
from specviz.engine.recovery import Recovery
from specviz.engine.setup import Setup
from specviz.errors import SpecvizError
from specviz.models import devices
from specviz.models.tokenizer import Speller
from specviz.prompt import Prompt
from specviz.settings import Settings
from specviz.trace import Round, Trace

_ONE_AT_A_TIME = threading.RLock()
"""Steps of different threads would disturb each other's clocks, and some Numba thread pools abort.

A user's drafter may itself call an engine, so one thread may take it twice.
"""


@dataclass(frozen=True)
class Resume:
    """What a run goes on from."""

    token_ids: list[int] = field(default_factory=list)
    drafter_has_paid: bool = False
    """Whether an earlier round was charged for this drafter's pass over the prompt."""
    rounds: list[Round] = field(default_factory=list)
    """Empty where the caller keeps them itself, as the page does."""


class Run:
    """Making one checks its input and does no work; `steps` does the work."""

    def __init__(
        self, setup: Setup, recovery: Recovery, decoder_on: Callable[[Setup], Decoder], prompt: Prompt,
        settings: Settings, resume: Resume,
    ) -> None:  # fmt: skip
        self.prompt, self.settings, self._recovery, self._decoder_on = prompt, settings, recovery, decoder_on
        self._setup = self._began_on = setup
        self._target, self._notes = setup.parts.target, [*setup.notes, *prompt.notes]
        self._prefill_seconds, self._paid = 0.0, resume.drafter_has_paid
        self._text = Text(prompt.token_ids, self._target.tokenizer, settings, setup.model.context)
        """As of the last whole step: where to start again if the device fails."""
        self._take(resume)
        self.capacity = self._text.capacity
        self.decoder, self.hardware, self.model_name = decoder_on(setup), setup.hardware, self._target.name
        self.cache_bytes = (2 + self.decoder.kind.has_cache) * setup.model.cache_bytes(self.capacity)
        self._watch = Watch(self.decoder.kind, settings)
        if recovery.lost:
            self._notes.append(f"{recovery.lost}, so the model runs on the CPU.")

    def _take(self, resume: Resume) -> None:
        tokens, vocabulary_size = resume.token_ids, len(self._setup.model.unembedding)
        if not all(type(token) is int and 0 <= token < vocabulary_size for token in tokens):
            raise SpecvizError(f"The text to resume holds tokens that {self._target.name} does not have; start afresh.")
        if len(tokens) > self._text.room:
            raise SpecvizError(f"The text to resume already has {len(tokens)} new tokens; raise max_new_tokens.")
        for token in tokens:
            self._text.append(token)
        # A round that ended its text in mid-character is spelled again, now that the character may be finished.
        speller, ended = Speller(self._target.tokenizer), bool(self._text.finish_reason)
        speller.add(tokens[:1], final=False)
        self._rounds = [
            replace(round_, texts=speller.add(round_.token_ids, ended and round_ is resume.rounds[-1]))
            for round_ in resume.rounds
        ]

    def steps(self) -> Iterator[Round | None]:
        """Yield None after each piece of work on the prompt, then each new round."""
        on_gpu, failures = not self._recovery.lost, 0
        steps = self._steps(on_gpu)
        while True:
            forks.check()
            with _ONE_AT_A_TIME, collector_paused():
                try:
                    step = next(steps)
                except StopIteration:
                    return
                except RuntimeError as error:
                    verdict = self._setup.model.device.type != "cpu" and self._recovery.judge(error, not failures)
                    if not verdict:
                        raise
                    if verdict.leave_gpu:
                        where = f"from round {len(self._rounds) + 1} on, " if self._rounds else ""
                        self._notes.append(f"{verdict.reason}, so {where}this run used the CPU.")
                    steps, step, failures = self._steps(not verdict.leave_gpu, again=True), None, failures + 1
            yield step

    def _steps(self, as_loaded: bool, again: bool = False) -> Iterator[Round | None]:
        if again:
            self._recovery.free_memory()
        if not as_loaded:
            self._setup = self._recovery.stand_in
            self._began_on = self._began_on if self._rounds else self._setup
        if self._text.finish_reason:
            return
        text, decoder = self._text.copy(), self._decoder_on(self._setup)
        for step in replace(decoder, kind=self._watch.over(decoder.kind)).steps(text, self.settings, self._paid):
            self._text = text.copy()
            if isinstance(step, Started):
                self._prefill_seconds, step = step.prefill_seconds, None
            elif step is not None:
                self._rounds.append(step)
                self._paid = self._paid or bool(self.settings.draft_length)
            yield step

    def finish(self) -> Trace:
        for _ in self.steps():
            pass
        return self.trace()

    def texts(self) -> Iterator[str]:
        """The answer, piece by piece. What may yet turn out to begin a stop string is held back."""
        stops, held, given = self.settings.stop, None, 0
        for round_ in filter(None, self.steps()):
            held = self.trace().spelled() if held is None else held + "".join(round_.texts)
            open_ended = (i for i in range(len(held)) if any(stop.startswith(held[i:][: len(stop)]) for stop in stops))
            if safe := held[: next(open_ended, len(held))]:
                held, given = held[len(safe) :], given + len(safe)
                yield safe
        if rest := self._text.written()[given:]:
            yield rest

    def trace(self) -> Trace:
        """The run so far. Until it has ended, its finish reason is `cancelled`."""
        model, tokens = self._began_on.model, self._text.new_tokens
        alone = len(tokens) == 1 and bool(self._text.finish_reason)
        return Trace(
            model=self._target.name,
            device=str(model.device),
            dtype=devices.dtype_name(model.dtype),
            hardware=self._began_on.hardware,
            compute_path=model.backend,
            settings=self.settings.to_dict(),
            prompt=self.prompt.text,
            prompt_token_ids=self.prompt.token_ids,
            token_ids=tokens,
            first_text="".join(Speller(self._target.tokenizer).add(tokens[:1], alone)),
            text=self._text.written(),
            finish_reason=self._text.finish_reason or "cancelled",
            rounds=list(self._rounds),
            prefill_seconds=self._prefill_seconds,
            notes=[*self._notes, *self._watch.notes()],
            messages=self.prompt.messages,
        )
