"""The public interface: `load`, and the `Engine` that it returns. docs/reference.md describes both."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from specviz.bench.measure import measure
from specviz.bench.report import Report
from specviz.decoding import hidden_states
from specviz.decoding.run import Run
from specviz.decoding.runner import Runner
from specviz.loading.setup import Location, Spec
from specviz.traces.trace import Round, Trace

Asked = str | Sequence[Mapping[str, Any]]
Earlier = Trace | dict[str, Any] | None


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
    return Engine(Runner.load(Spec(model, device, dtype, heads, draft_model, backend)))


class Engine:
    """A model that decodes speculatively. Get one from `load`; threads may share it."""

    def __init__(self, runner: Runner) -> None:
        self.runner = runner
        """Internal: it does the work."""

    @property
    def tokenizer(self) -> Any:
        """The model's tokenizer, as transformers loads it."""
        return self.runner.tokenizer.source

    def generate(self, prompt: Asked, *, resume: Earlier = None, **settings: Any) -> Trace:
        """Decode a text or a list of messages. docs/reference.md lists the settings.

        With `resume`, keep that trace's rounds and go on from them, with its settings but for those given.
        """
        return self.run(prompt, settings, resume).finish()

    def stream(self, prompt: Asked, *, resume: Earlier = None, **settings: Any) -> Iterator[Round]:
        """The same run, a new round at a time. Nothing is computed ahead of the reader."""
        return self.run(prompt, settings, resume).rounds()

    def stream_text(self, prompt: Asked, *, resume: Earlier = None, **settings: Any) -> Iterator[str]:
        """The same run as pieces of text, which add up to the trace's."""
        return self.run(prompt, settings, resume).texts()

    def bench(
        self,
        prompts: Iterable[Asked] | Mapping[str, Iterable[Asked]] | Location | None = None,
        *,
        stock: bool = False,
        **settings: Any,
    ) -> Report:
        """Measure a list of prompts, lists by category, a prompt file, or by default our own prompts.

        `drafter` and `draft_length` take lists, and every drafter runs at every length.
        `stock` also times stock transformers. The report shows as a table, and `to_dict()` is bench.json.
        """
        return measure(self.runner, prompts, settings, stock)

    def hidden_states(self, token_ids: Iterable[int]) -> NDArray[np.float32]:
        """[tokens, width]: the vectors that the lm_head reads. From row i the model chooses the token after token i.

        The ids are read as they are, with no chat template. A drafter function that names a `hidden_state`
        parameter is given `hidden_states(token_ids)[-2]`, from which the model chose `token_ids[-1]`.
        """
        return hidden_states.read(self.runner, token_ids)

    def run(self, prompt: Asked, settings: Mapping[str, Any], resume: Earlier = None) -> Run:
        """Internal: a run that has been checked and not begun."""
        return Run.of(self.runner, prompt, settings, resume)

    def __repr__(self) -> str:
        runner = self.runner
        return f"<Engine of {runner.name} on {runner.hardware}; drafters: {', '.join(runner.drafters)}>"
