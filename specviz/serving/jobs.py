"""What each kind of request does, as steps that the scheduler can interleave."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import repeat

from specviz.bench.lossless import lossless
from specviz.bench.sweep import sweep
from specviz.decoding.prefill import PrefixCache
from specviz.decoding.resuming import Resume
from specviz.decoding.run import Run
from specviz.decoding.runner import Runner
from specviz.drafters.function import from_file
from specviz.inputs.settings import Settings
from specviz.loading.devices import dtype_name
from specviz.serving.host import Host
from specviz.serving.messages import Header, Message, NewRound, Placed, Ready, Request, Result
from specviz.serving.scheduler import Admit, Job, Wait


def job(runner: Runner, request: Request, host: Host, prefix_cache: PrefixCache | None = None) -> Job:
    ready = _ready(runner, host)
    yield ready
    if request.kind == "prepare":
        return

    prompt = runner.encode(request.prompt, request.settings)
    template = () if request.settings.raw else runner.tokenizer.template
    if len(prompt.token_ids) - len(template) > host.limits.max_prompt_tokens:
        raise host.limits.prompt_too_long()
    source = host.functions.get(request.settings.drafter or ready["drafters"][0])
    function = from_file(source) if source else None

    def new_run(settings: Settings) -> Run:
        resume = Resume(request.resume, request.prefill_charged)
        return Run(runner, prompt, settings, resume, function, prefix_cache)

    run = new_run(request.settings)
    yield Admit(run.cache_bytes)

    if request.place_only:
        yield Placed(type="placed")
        yield from repeat(Wait())
    elif request.kind == "run":
        yield from _stream(run)
    elif request.kind == "generate":
        yield from (None for _ in run.steps())
        yield Result(type="result", result=run.trace().to_dict())
    else:
        steps = sweep(new_run, run.settings) if request.kind == "sweep" else lossless(run)
        yield from (None if result is None else Result(type="result", result=result) for result in steps)


def _ready(runner: Runner, host: Host) -> Ready:
    ready = Ready(
        type="ready",
        model=runner.name,
        hardware=runner.hardware,
        dtype=dtype_name(runner.model.dtype),
        drafters=[*host.functions, *runner.drafters],
        layers=runner.model.num_layers,
        notes=list(runner.notes),
    )
    if runner.model.device.type != "cpu":
        ready["gpu"] = runner.hardware
    if runner.completed(Settings()).tree:
        ready["tree"] = True
    return ready


def _stream(run: Run) -> Iterator[Message | None]:
    """The rounds, with a header before and after them. A tunable run's table follows in one more header."""

    def header() -> Header:
        return Header(type="header", trace=replace(run.trace(), rounds=[]).to_dict())

    previous = None
    for step in run.steps():
        if (step is None) != (previous is None):
            yield header()
        yield None if step is None else NewRound(type="round", round=step.to_dict())
        previous = step
    yield header()
