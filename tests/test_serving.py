import asyncio
import itertools
import json
import pickle
import queue
from dataclasses import replace
from types import SimpleNamespace

import pytest
import torch
from hypothesis import given, settings

from specviz import SpecvizError
from specviz.backends.base import KVCache
from specviz.decoding.run import Run
from specviz.serving import pool, scheduler, worker
from specviz.serving.host import Host, Limits
from specviz.serving.messages import Request
from specviz.serving.pool import ModelPool
from specviz.serving.relay import relay
from specviz.serving.scheduler import Admit, Scheduler
from specviz.serving.service import Service
from specviz.system import machine, turns
from specviz.system.assets import LARGER_MODEL, LARGEST_MODEL, SMALL_MODEL
from tests import tiny
from tests.strategies import requests


class Room:
    """A scheduler on a pretend clock."""

    def __init__(self, monkeypatch, **limits):
        self.now, self.sent, self.steps = 0.0, [], []
        monkeypatch.setattr(scheduler.time, "monotonic", lambda: self.now)
        self.scheduler = Scheduler(Limits(**limits), lambda job_id, message: self.sent.append((job_id, message)))

    def add(self, job_id, step_seconds=0.01, num_bytes=1):
        def job():
            yield Admit(num_bytes)
            while True:
                self.now += step_seconds
                self.steps.append(job_id)
                yield None

        self.scheduler.add(job_id, job())

    def run(self, steps):
        self.steps.clear()
        for _ in range(steps):
            self.scheduler.step()
        return self.steps


def test_long_steps_get_no_more_time_than_short_ones(monkeypatch):
    room = Room(monkeypatch)
    room.add(1, step_seconds=0.2)
    room.add(2, step_seconds=0.01)
    assert room.run(422).count(1) == pytest.approx(20, abs=1)


def test_a_newcomer_goes_first_but_not_for_long(monkeypatch):
    room = Room(monkeypatch)
    room.add(1)
    room.run(1000)
    room.add(2)
    steps = room.run(101)
    assert set(steps[:40]) == {2}
    assert 1 in steps


@pytest.mark.parametrize("limit", [{"max_running": 2}, {"max_cache_mb": 2}])
def test_past_the_limits_visitors_queue_and_then_are_refused(monkeypatch, limit):
    room = Room(monkeypatch, max_waiting=2, **limit)
    for job_id in range(5):
        room.add(job_id, num_bytes=10**6)
    assert set(room.run(50)) == {0, 1}
    assert [(job_id, message["place"]) for job_id, message in room.sent[:2]] == [(2, 1), (3, 2)]
    assert "full right now" in room.sent[2][1]["text"]
    room.scheduler.cancel(0)
    assert set(room.run(200)) == {1, 2}
    assert room.sent[-1] == (3, {"type": "queued", "place": 1})


def test_a_failing_job_leaves_the_others_unharmed(monkeypatch):
    room = Room(monkeypatch)
    room.scheduler.add(1, (1 / 0 for _ in "x"))
    room.add(2)
    assert room.run(5) == [2] * 3
    assert room.sent == [(1, {"type": "error", "text": "The run failed (division by zero); try again."}), (1, None)]


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"prompt": "a" * 3_000_000}, "up to 2,048 tokens"),
        ({"prompt": ""}, "empty"),
        ({"model": "/etc"}, "does not offer that model"),
        ({"settings": {"max_new_tokens": 513}}, "up to 512 new tokens"),
        ({"settings": {"temperature": float("nan")}}, "temperature must be"),
        ({"settings": []}, "reload the page"),
        ({"kind": "train"}, "reload the page"),
        ({"resume": json.loads("[" * 600 + "]" * 600)}, "list of token ids"),
        ({"resume": ["a" * 1_000_000]}, "list of token ids"),
        ({"settings": {"stop": ["\ud83d"]}}, "stop must be"),
        ({"settings": {"draft_length": 10**5000}}, "draft_length must be"),
    ],
    ids=range(11),
)
def test_requests_are_checked_before_they_reach_the_worker(changes, message):
    with pytest.raises(SpecvizError, match=message):
        Host().request({"kind": "run", "prompt": "a", **changes})


def test_the_host_can_change_the_limits(monkeypatch):
    monkeypatch.setenv("SPECVIZ_MAX_NEW_TOKENS", "64")
    assert Host(limits=Limits.from_environment()).request({"kind": "run", "prompt": "a"}).settings.max_new_tokens == 64
    monkeypatch.setenv("SPECVIZ_MAX_NEW_TOKENS", "lots")
    with pytest.raises(SpecvizError, match="SPECVIZ_MAX_NEW_TOKENS"):
        Limits.from_environment()


@pytest.fixture(scope="module")
def late(tmp_path_factory):
    """A folder that holds no model at first."""
    return tmp_path_factory.mktemp("late")


@pytest.fixture(scope="module")
def service(folder, heads, late):
    limits = Limits(max_prompt_tokens=100, max_running=3)
    service = Service(Host((folder, str(late)), device="cpu", heads=str(heads), limits=limits))
    yield service
    service.process.kill()


def stream_of(service, request):
    return relay(lambda listener: service.start(request, listener))


async def messages(service, request):
    return [message async for batch in stream_of(service, request) for message in batch if message["type"] != "status"]


def last(service, request):
    return asyncio.run(messages(service, request))[-1]


def test_visitors_at_once_each_get_the_text_they_would_get_alone(service, tuned):
    prompts = ["".join(letters) for letters in itertools.product("abc", repeat=2)]

    async def together():
        return await asyncio.gather(*(messages(service, Request("run", prompt=prompt)) for prompt in prompts))

    for prompt, received in zip(prompts, asyncio.run(together()), strict=True):
        written = [token for m in received if m["type"] == "round" for token in m["round"]["token_ids"]]
        assert written == received[-1]["trace"]["token_ids"][1:] == tuned.generate(prompt).token_ids[1:]


def test_a_run_goes_on_from_the_tokens_it_is_given(service, tuned):
    whole = tuned.generate("abc").token_ids
    assert last(service, Request("run", prompt="abc", resume=whole[:9]))["trace"]["token_ids"] == whole
    assert "does not have" in last(service, Request("run", prompt="abc", resume=[10**9]))["text"]


def test_closing_a_stream_frees_its_place(service):
    async def abandon_and_return():
        for _ in range(3):  # as many as may run
            stream = stream_of(service, Request("sweep", prompt="abc"))
            while not any(message["type"] == "ready" for message in await anext(stream)):
                pass
            await stream.aclose()
        return await messages(service, Request("run", prompt="abc"))

    assert "queued" not in {message["type"] for message in asyncio.run(abandon_and_return())}


def test_the_prompt_limit_is_counted_in_tokens(service):
    assert "up to 100 tokens" in last(service, Request("run", prompt="a" * 101))["text"]


def test_a_model_that_failed_to_load_is_tried_again(service, late):
    assert "Cannot load the model" in last(service, Request("prepare", str(late)))["text"]
    tiny.save_model(late)
    assert last(service, Request("prepare", str(late)))["type"] == "ready"


def test_a_request_that_cannot_cross_to_the_worker_is_answered(service):
    request = Request("run", prompt="abc", resume=json.loads("[" * 600 + "]" * 600))
    assert last(service, request)["type"] == "error"


@settings(max_examples=150)
@given(requests())
def test_any_request_is_refused_or_can_cross_to_the_worker(raw):
    try:
        request = Host().request(raw)
    except SpecvizError as error:
        assert len(str(error).encode()) < 400  # noqa: PT017
    else:
        assert pickle.loads(pickle.dumps(request)) == request


def test_a_dead_worker_is_reported_and_replaced(service):
    async def killed():
        stream = stream_of(service, Request("sweep", prompt="abc"))
        await anext(stream)
        service.process.kill()
        return [message async for batch in stream for message in batch]

    assert "stopped unexpectedly" in asyncio.run(killed())[-1]["text"]
    assert last(service, Request("generate", prompt="abc"))["result"]["rounds"]


def worker_whose_gpu_fails(host, inbox, outbox):
    """Runs in the worker's process. The prompt `lose` marks the GPU as lost once its run has begun."""
    start = Run.__init__

    def failing(self, runner, prompt, *args):
        start(self, runner, prompt, *args)
        runner.gpu_lost = runner.gpu_lost or ("The GPU stopped answering" if prompt.text == "lose" else None)

    Run.__init__ = failing
    worker.main(host, inbox, outbox)


def test_a_worker_that_lost_its_gpu_ends_its_runs_and_is_replaced(folder, tuned, monkeypatch):
    monkeypatch.setattr(worker, "main", worker_whose_gpu_fails)
    service, received = Service(Host((folder,), device="cpu")), queue.Queue()
    first = service.process

    def listen(message):
        if message is None:  # just as the worker leaves
            service.start(Request("generate", prompt="abc"), received.put)
        elif message["type"] == "result":
            received.put(message)

    try:
        service.start(Request("generate", prompt="lose"), listen)
        ends = [m for m in iter(lambda: received.get(timeout=120), None) if m["type"] in ("result", "error")]
        assert [end["result"]["token_ids"] for end in ends] == [tuned.generate(p).token_ids for p in ("lose", "abc")]
        assert (first.exitcode, ends[1]["result"]["notes"]) == (0, [])
    finally:
        service.process.kill()


@pytest.mark.parametrize("backend", ["tuned", "static"])
def test_runs_go_on_while_a_model_loads_and_neither_is_on_the_others_clock(folder, tuned, monkeypatch, backend):
    now, sent, modes, forward = [0.0], [], [], KVCache.forward

    def charged(self, tokens, *args, **options):
        now[0] += 1
        return forward(self, tokens, *args, **options)

    monkeypatch.setattr(turns, "time", SimpleNamespace(perf_counter=lambda: now[0]))
    monkeypatch.setattr(turns, "_TURN_SECONDS", 0)
    monkeypatch.setattr(KVCache, "forward", charged)
    jobs = Scheduler(Limits(), lambda job_id, message: None)
    models = ModelPool(Host((folder,), device="cpu", backend=backend), lambda job: jobs.add(-2, job))
    loaded, rounds = [], []

    def newcomer():
        loaded.append((yield from models.get(folder, sent.append)))

    def other():
        while not loaded:
            for round_ in tuned.stream("abc", drafter="lookup", draft_length=0, max_new_tokens=4):
                rounds.append((sent[-1]["text"], round_.seconds))
                modes.append(torch.overrides.has_torch_function((torch.zeros(1),)))
                yield

    jobs.add(1, newcomer())
    jobs.add(2, other())
    while jobs.step() is not None:
        pass
    assert "Warming up and timing passes" in dict(rounds)
    assert {seconds for _, seconds in rounds} == {1}
    assert loaded[0].runner.cost_model.pass_seconds[0] == 1
    assert not any(modes)


@pytest.mark.parametrize(
    ("memory", "gpu", "on_page", "on_route"),
    [
        (16e9, None, SMALL_MODEL, SMALL_MODEL),
        (16e9, 15e9, LARGEST_MODEL, LARGER_MODEL),
        (16e9, 7e9, LARGER_MODEL, LARGER_MODEL),
        (8e9, 15e9, LARGER_MODEL, LARGER_MODEL),
    ],
)
def test_the_largest_model_is_offered_and_preselected_where_it_fits(monkeypatch, memory, gpu, on_page, on_route):
    monkeypatch.setattr(machine, "memory", lambda: memory)
    monkeypatch.setattr(torch.cuda, "is_available", lambda: gpu is not None)
    monkeypatch.setattr(torch.cuda, "mem_get_info", lambda _: (gpu, 80e9))
    monkeypatch.setattr(pool, "_gpu_room", pool._gpu_room.__wrapped__)
    host = Host(device="cuda" if gpu else "cpu")
    assert (LARGEST_MODEL in host.models) == (memory > 12e9)
    assert [pool.model_for(host, Request(kind)) for kind in ("prepare", "run", "generate")] == [
        on_page,
        on_page,
        on_route,
    ]
    assert pool.model_for(replace(host, heads="mine"), Request("run")) == SMALL_MODEL
