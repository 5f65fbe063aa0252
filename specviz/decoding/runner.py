"""A loaded model with the drafters that fit it. Every run, from Python, a command or the page, uses one."""

from __future__ import annotations

import gc
from dataclasses import replace
from functools import cached_property, partial

from specviz.backends.static.llama import StaticLlama
from specviz.decoding.costs import CostModel
from specviz.decoding.graph import speculation as graph_speculation
from specviz.decoding.graph.round import GraphFailure
from specviz.decoding.timing import undisturbed
from specviz.drafters import catalogue
from specviz.drafters.base import DrafterFactory
from specviz.drafters.function import Function, UsersFunction, name_of
from specviz.errors import SpecvizError, first_line
from specviz.inputs import prompt as prompts
from specviz.inputs.prompt import Prompt
from specviz.inputs.settings import SettingError, Settings
from specviz.loading import backend_choice, devices
from specviz.loading.checkpoint import load_setup
from specviz.loading.setup import Progress, Setup, Spec
from specviz.system import forks

_LONGEST_TOKEN = 128  # characters; lets us refuse a huge prompt without tokenising it
_TIMING = "Warming up and timing passes"
_WARM_UP_TEXT = "A draft is a guess, and one pass of the model checks a whole draft at once. " * 3
_TIMED_AFTER = 20  # tokens of that text; reading all of it would only delay the start


def _kind_of_round(settings: Settings) -> str:
    """Each kind has ops of its own, so its graph may fail where the others' work."""
    return f"{'sampled' if settings.temperature else 'greedy'} {'tree' if settings.tree else 'chain'}"


class Runner:
    def __init__(
        self,
        setup: Setup,
        spec: Spec | None = None,
        cost_model: CostModel | None = None,
        uses_graphs: bool | None = None,
        progress: Progress = lambda _: None,
    ) -> None:
        """`spec` is for loading the model again on the CPU if its GPU fails. Without one, that failure is raised.

        The costs of a pass are timed here and the graph round is checked, unless an earlier load's results are given.
        """
        self.setup, self._spec = setup, spec
        self.name, self.model, self.tokenizer = setup.target.name, setup.target.model, setup.target.tokenizer
        self.hardware = devices.describe(self.model.device)
        self.notes = list(setup.target.notes)
        """What did not go as asked, in words for the user."""
        if setup.draft_model:
            self.notes += [f"Draft model: {note}" for note in setup.draft_model.notes]
        self.gpu_lost: str | None = None
        """Why the GPU no longer answers. Only a new process can have it back."""
        self._graph_failures: dict[str, str] = {}
        """Why a kind of round failed as one graph, in a run since the load."""

        self.drafters, self._unfit = catalogue.factories_for(setup)
        default = next(iter(self.drafters.values()))
        if setup.heads and not default.uses_given_heads:
            raise SpecvizError(
                f"{setup.heads} holds no heads.json, nor other heads that specviz knows; give a folder that "
                "`specviz train` has finished, or EAGLE-3 or DFlash heads with safetensors weights."
            )
        self.layer_ids = tuple(dict.fromkeys(each for factory in self.drafters.values() for each in factory.layer_ids))
        """The layers that any of the drafters reads, so that one prefill serves them all."""
        warm_up = self.tokenizer.encode(_WARM_UP_TEXT)[: max(self.model.context // 2, 8)]
        with undisturbed():
            self.cost_model = cost_model or CostModel(self.model, warm_up[:_TIMED_AFTER], partial(progress, _TIMING))
            self.cost_model.of(default, Settings())
            self.uses_graphs = self._graph_rounds_work(warm_up) if uses_graphs is None else uses_graphs

    def _graph_rounds_work(self, tokens: list[int]) -> bool:
        if not (isinstance(self.model, StaticLlama) and self.model.ops.capture):
            return False
        try:
            graph_speculation.require_agreement(self.model, self.drafters.get("heads"), tokens)
        except Exception as error:  # a capture fails in many ways, and any of them means the same
            if devices.is_out_of_memory(error):
                raise
            self.notes.append(f"A round cannot run as one graph here ({first_line(error)}), so rounds are slower.")
            return False
        return True

    def give_up_graphs(self, failure: GraphFailure) -> None:
        """From now on, rounds of the kind that failed go through `round.py`."""
        self._graph_failures[_kind_of_round(failure.settings)] = str(failure)

    def graph_note(self, settings: Settings) -> str | None:
        """Why these settings' rounds no longer run as one graph, if they do not."""
        kind = _kind_of_round(settings)
        cause = self._graph_failures.get(kind) if settings.repeats_plain_text else None
        return None if cause is None else f"A {kind} cannot run as one graph here ({cause}), so its rounds are slower."

    @classmethod
    def load(cls, spec: Spec, progress: Progress = lambda _: None) -> Runner:
        """Load a model. If a GPU or backend that we chose fails, use the CPU or transformers, with a note."""
        forks.check()
        setup = load_setup(spec, progress)
        spec, model = replace(spec, model=setup.target.name), setup.target.model
        progress(_TIMING)
        try:
            return cls(setup, spec, progress=progress)
        except RuntimeError as error:  # the heads' graphs, and the memory for them, are first tried here
            if model.device.type != "cpu" and devices.is_out_of_memory(error):
                note = f"The GPU ran out of memory ({first_line(error)[:60]}), so the model runs on the CPU."
                spec = spec.on_cpu()
            elif model.backend == backend_choice.FALLBACK.name:
                raise
            elif backend_choice.named(spec.backend):
                raise backend_choice.not_usable(model.backend, error) from error
            else:
                note = backend_choice.gave_way(model.backend, error)
                spec = replace(spec, backend=backend_choice.FALLBACK.name)
        del setup, model
        runner = cls.load(spec, progress)
        runner.notes.insert(0, note)
        return runner

    def encode(self, checked: str | prompts.Messages, settings: Settings) -> Prompt:
        """Tokenise a prompt, and refuse one that the model cannot read."""
        model, tokenizer = self.model, self.tokenizer
        huge = prompts.num_characters(checked, settings) > model.context * _LONGEST_TOKEN
        template_kwargs = settings.chat_template_kwargs
        token_ids = [] if huge else tokenizer.prompt(checked, settings.system, settings.raw, template_kwargs)
        if not 0 < len(token_ids) < model.context:
            raise prompts.TooLong(
                f"The prompt does not fit the {model.context:,}-token context of {self.name}; shorten it."
            )
        if max(token_ids) >= len(model.embedding):
            raise SpecvizError(
                f"The prompt holds a token that {self.name} has no embedding for; remove special tokens."
            )
        if not isinstance(checked, str):
            return Prompt(prompts.last_user_turn(checked), checked, token_ids)
        twice = not settings.raw and tokenizer.looks_templated(checked)
        note = "The prompt already holds the chat template's marks, and was templated again; turn raw on to avoid that."
        return Prompt(checked, None, token_ids, (note,) if twice else ())

    def completed(self, settings: Settings, function: Function | None = None) -> Settings:
        """Check settings against this model, and fill in what they left to it: the drafter, and whether it branches."""
        model, default = self.model, next(iter(self.drafters))
        if function is None and settings.drafter in self._unfit:
            raise SpecvizError(f"{self._unfit[settings.drafter]} Or use {default}.")
        if (settings.exit_layer or 0) > model.num_layers:
            raise SettingError("exit_layer", f"is too deep: {self.name} has {model.num_layers} layers.")
        if settings.tree and not model.supports_trees:
            raise SpecvizError(f"The attention of {self.name} cannot check a tree; turn tree off.")
        if settings.tunable and devices.dtype_name(model.dtype) != "float32":
            raise SettingError("tunable", "needs float32, where the text does not depend on the drafts; load it so.")
        tree = settings.tree
        if tree is None:  # while a pass waits for memory, it has arithmetic to spare for the extra branches
            may_branch = settings.draft_length == "auto" and settings.rule == "coupled" and model.supports_trees
            pays_on_cpu = model.device.type == "cpu" and model.waits_for_memory and function is None
            tree = may_branch and (model.device.type == "cuda" or pays_on_cpu)
        return settings.changed(drafter=name_of(function) if function else settings.drafter or default, tree=tree)

    def factory_for(self, settings: Settings, function: Function | None) -> DrafterFactory:
        factory = UsersFunction(self.setup, function) if function else self.drafters[str(settings.drafter)]
        factory.prepare(settings)
        return factory

    def gpu_fault(self, error: RuntimeError) -> str | None:
        """What is wrong with the GPU, if it caused this error and the CPU can stand in."""
        if self.model.device.type == "cpu" or self._spec is None:
            return None
        if devices.is_out_of_memory(error):
            return f"The GPU ran out of memory ({first_line(error)[:60]})"
        if not devices.responds(self.model.device):
            self.gpu_lost = f"The GPU stopped answering ({first_line(error)[:60]})"
        return self.gpu_lost

    def free_memory(self) -> None:
        with undisturbed():  # no other thread may be replaying a graph as it is dropped
            gc.collect()  # the failed step's KV caches go back to their pool first
            if not self.gpu_lost:
                self.model.ops.release()

    @cached_property
    def on_cpu(self) -> Runner:
        """The same models, loaded again to stand in for a failed GPU."""
        return Runner.load(self._spec.on_cpu()) if self._spec else self
