import asyncio
import itertools
import json
import os
import pickle
import queue
import subprocess
import sys
import threading
import time
from contextlib import contextmanager, suppress
from dataclasses import replace
from types import SimpleNamespace

import psutil
import pytest
import torch
from hypothesis import given, settings

from specviz import SpecvizError
from specviz.backends.base import KVCache
from specviz.decoding import decoder
from specviz.decoding.runner import Runner
from specviz.inputs.settings import Settings
from specviz.serving import jobs, pool, scheduler
from specviz.serving import service as services
from specviz.serving.host import Host, Limits
from specviz.serving.messages import Request, status
from specviz.serving.relay import relay
from specviz.serving.scheduler import Admit, Scheduler
from specviz.serving.worker import Worker
from specviz.system import machine
from specviz.system.assets import LARGER_MODEL, LARGEST_MODEL, SMALL_MODEL
from tests import tiny
from tests.server import ROOT, pretend_to_work
from tests.strategies import requests

BRIEF = Settings(max_new_tokens=12)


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
        ({"visitor": "a" * 65}, "reload the page"),
        ({"visitor": ["a"]}, "reload the page"),
    ],
    ids=range(13),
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


@settings(max_examples=150)
@given(requests())
def test_any_request_is_refused_or_can_cross_to_the_worker(raw):
    try:
        request = Host().request(raw)
    except SpecvizError as error:
        assert len(str(error).encode()) < 400  # noqa: PT017
    else:
        assert pickle.loads(pickle.dumps(request)) == request


@contextmanager
def working(host):
    """A real worker, on a thread of this process, with the `start` of a `Service`."""
    inbox, listeners, ids, closed = queue.Queue(), {}, itertools.count(), threading.Event()

    def send(pair):
        job_id, message = pair
        if job_id in listeners:
            listeners[job_id](message)

    def start(request, listener):
        job_id = next(ids)
        listeners[job_id] = listener
        inbox.put((job_id, pickle.dumps(request)))
        return lambda: inbox.put((job_id, None))

    worker = Worker(host, inbox, SimpleNamespace(send=send))
    thread = threading.Thread(target=worker.serve, args=(lambda: not closed.is_set(),), daemon=True)
    thread.start()
    try:
        yield SimpleNamespace(start=start, thread=thread)
    finally:
        closed.set()
        inbox.put((None, None))
        thread.join()


@pytest.fixture(scope="module")
def late(tmp_path_factory):
    """A folder that holds no model at first."""
    return tmp_path_factory.mktemp("late")


@pytest.fixture(scope="module")
def service(folder, heads, late):
    limits = Limits(max_prompt_tokens=100, max_running=3)
    with working(Host((folder, str(late)), device="cpu", heads=str(heads), limits=limits)) as service:
        yield service


def ask(service, request):
    """Send a request now. Its messages, less those on its status, are read when they are wanted."""
    received = queue.Queue()
    service.start(request, received.put)
    return (message for message in iter(lambda: received.get(timeout=300), None) if message["type"] != "status")


def last(service, request):
    return list(ask(service, request))[-1]


def test_visitors_at_once_each_get_the_text_they_would_get_alone(service, tuned):
    prompts = ["".join(letters) for letters in itertools.product("abc", repeat=2)]
    answers = [ask(service, Request("run", prompt=prompt, settings=BRIEF)) for prompt in prompts]
    for prompt, received in zip(prompts, map(list, answers), strict=True):
        written = [token for m in received if m["type"] == "round" for token in m["round"]["token_ids"]]
        alone = tuned.generate(prompt, max_new_tokens=12)
        assert written == received[-1]["trace"]["token_ids"][1:] == alone.token_ids[1:]


def test_a_run_goes_on_from_the_tokens_it_is_given(service, tuned):
    whole = tuned.generate("abc").token_ids
    assert last(service, Request("run", prompt="abc", resume=whole[:9]))["trace"]["token_ids"] == whole
    assert "does not have" in last(service, Request("run", prompt="abc", resume=[10**9]))["text"]


def test_a_tunable_run_says_how_it_ended_before_its_table_is_made(service):
    received = ask(service, Request("run", prompt="abc", settings=BRIEF.changed(tunable=True)))
    traces = [message["trace"] for message in received if message["type"] == "header"]
    assert [(trace["finish_reason"], "draft_table" in trace) for trace in traces] == [
        ("cancelled", False),
        ("length", False),
        ("length", True),
    ]


def test_a_finished_run_gets_its_table_alone_while_others_take_their_turns(service, tuned):
    whole, order = tuned.generate("abc", max_new_tokens=12).token_ids, queue.Queue()

    def listen(message):
        if message and message["type"] == "ready":
            service.start(Request("generate", prompt="cab", settings=BRIEF.changed(max_new_tokens=2)), order.put)
        else:
            order.put(message)

    service.start(Request("run", prompt="abc", settings=BRIEF.changed(tunable=True), resume=whole), listen)
    received = [order.get(timeout=300) for _ in range(5)]
    assert [message and message["type"] for message in received] == ["ready", "result", None, "header", None]
    assert len(received[3]["trace"]["draft_table"]["chains"]) == len(whole) - 1


def test_a_cached_prompt_is_its_own_visitors(service, monkeypatch):
    prefills, prefill = [], decoder.prefill
    monkeypatch.setattr(decoder, "prefill", lambda *arguments: prefills.append(1) or prefill(*arguments))

    def count(kind, visitor):
        prefills.clear()
        last(service, Request(kind, prompt="cabbage", settings=BRIEF.changed(max_new_tokens=3), visitor=visitor))
        return len(prefills)

    assert [count("run", visitor) for visitor in ("one", "one", "two", "", "", "one")] == [1, 0, 1, 1, 1, 0]
    assert count("sweep", "") == 1


def test_ready_says_where_a_tree_is_the_default(tuned, monkeypatch):
    def ready():
        return next(jobs.job(tuned.runner, Request("prepare"), Host()))

    assert not ready().keys() & {"tree", "gpu"}
    monkeypatch.setattr(tuned.runner.model, "device", torch.device("cuda"))
    assert ready()["tree"] is True


def test_closing_a_stream_frees_its_place(service):
    async def abandon():
        for _ in range(3):  # as many as may run
            stream = relay(lambda listener: service.start(Request("sweep", prompt="abc"), listener))
            while not any(message["type"] == "ready" for message in await anext(stream)):
                pass
            await stream.aclose()

    asyncio.run(abandon())
    assert "queued" not in {message["type"] for message in ask(service, Request("run", prompt="abc", settings=BRIEF))}


@pytest.mark.parametrize("loop_turns", range(5))
def test_a_stop_is_heard_even_as_a_message_arrives(loop_turns):
    listeners, cancelled = [], []

    async def stop():
        stream = relay(lambda listener: listeners.append(listener) or (lambda: cancelled.append(True)))
        reading = asyncio.ensure_future(anext(stream))
        await asyncio.sleep(0)
        listeners[0](status("news"))
        for _ in range(loop_turns):
            await asyncio.sleep(0)
        reading.cancel()
        await asyncio.wait([reading])
        return reading.cancelled(), list(cancelled)

    assert asyncio.run(stop()) == (True, [True])


def test_the_prompt_limit_is_counted_in_tokens(service):
    assert "up to 100 tokens" in last(service, Request("run", prompt="a" * 101))["text"]


def test_a_model_that_failed_to_load_is_tried_again(service, late):
    assert "Cannot load the model" in last(service, Request("prepare", str(late)))["text"]
    tiny.save_model(late)
    assert last(service, Request("prepare", str(late)))["type"] == "ready"


def test_a_failed_download_is_told_and_tried_again(folder, monkeypatch):
    def unreachable(*_, **__):
        raise SpecvizError("The hub is out of reach.")

    with working(Host((folder,), device="cpu")) as service:
        with monkeypatch.context() as patch:
            patch.setattr(pool.hub, "fetch", unreachable)
            assert last(service, Request("prepare"))["text"] == "The hub is out of reach."
        assert last(service, Request("prepare"))["type"] == "ready"


@pytest.mark.parametrize("backend", ["tuned", "static"])
def test_runs_go_on_while_a_model_loads_and_neither_is_on_the_others_clock(folder, monkeypatch, backend):
    """The clock counts passes, so a time of 1 holds one pass and nothing else."""
    now, stages, rounds, runners = [0.0], [], [], []
    forward, load = KVCache.forward, Runner.load

    def counted(self, *arguments, **options):
        now[0] += 1
        return forward(self, *arguments, **options)

    def watch(message):
        if message and message["type"] == "round" and stages:
            slowed = torch.overrides.has_torch_function((torch.zeros(1),))  # as under `with torch.device(...)`
            rounds.append((stages[-1], message["round"]["seconds"], slowed))

    def newcomer(message):
        if message and message["type"] == "status":
            stages.append(message["text"])
            service.start(Request("run", prompt="abc", settings=BRIEF.changed(draft_length=0)), watch)
        elif message is None:
            loaded.set()

    monkeypatch.setattr(time, "perf_counter", lambda: now[0])
    monkeypatch.setattr(KVCache, "forward", counted)
    monkeypatch.setattr(Runner, "load", lambda *arguments: runners.append(load(*arguments)) or runners[-1])
    other, loaded = f"{folder}/", threading.Event()
    with working(Host((folder, other), device="cpu", backend=backend)) as service:
        last(service, Request("prepare"))
        service.start(Request("prepare", other), newcomer)
        assert loaded.wait(300)
    assert "Warming up and timing passes" in {stage for stage, _, _ in rounds}
    assert {(seconds, slowed) for _, seconds, slowed in rounds} == {(1, False)}
    assert runners[1].cost_model.pass_seconds[0] == 1


def test_a_worker_that_lost_its_gpu_ends_its_runs_and_retires(folder, tuned, monkeypatch):
    new_run = jobs.Run

    def losing(runner, *arguments):
        made = new_run(runner, *arguments)
        runner.gpu_lost = "The GPU stopped answering"
        return made

    monkeypatch.setattr(jobs, "Run", losing)
    with working(Host((folder,), device="cpu")) as service:
        trace = last(service, Request("generate", prompt="abc"))["result"]
        service.thread.join(300)
        assert not service.thread.is_alive()
    assert trace["token_ids"] == tuned.generate("abc").token_ids


@pytest.fixture
def pretence(monkeypatch):
    """A real `Service`, whose worker computes nothing."""
    monkeypatch.setattr(services, "work", pretend_to_work)
    service = services.Service(Host())
    yield service
    service.process.kill()


def test_a_worker_that_retires_or_dies_is_replaced_and_every_request_is_answered(pretence):
    first, second = (ask(pretence, Request("run", prompt=prompt)) for prompt in ("retire", "abc"))
    process_ids = {next(first)["result"], next(second)["result"]}
    assert "stopped unexpectedly" in last(pretence, Request("run", prompt="die"))["text"]
    process_ids.add(last(pretence, Request("run", prompt="abc"))["result"])
    assert len(process_ids) == 3
    too_deep_to_pickle = json.loads("[" * 600 + "]" * 600)
    assert last(pretence, Request("run", resume=too_deep_to_pickle))["type"] == "error"


SERVER_WITH_AN_ENDLESS_LOAD = """
import os, sys, threading, types
from specviz.serving.service import Service

def load(*_):
    print(os.getpid(), flush=True)
    threading.Event().wait()

sys.modules["specviz.serving.worker"] = types.SimpleNamespace(Worker=load)  # the worker runs this file too
if __name__ == "__main__":
    Service(None).process.join()
"""


def test_a_killed_server_takes_its_loading_worker_with_it(tmp_path):
    (tmp_path / "server.py").write_text(SERVER_WITH_AN_ENDLESS_LOAD)
    command, environment = [sys.executable, tmp_path / "server.py"], {**os.environ, "PYTHONPATH": str(ROOT)}
    with subprocess.Popen(command, env=environment, stdout=subprocess.PIPE) as server:
        worker = psutil.Process(int(server.stdout.readline()))
        server.kill()
        try:
            assert server.communicate(timeout=60)[0] == b""  # the pipe ends only once the worker has gone too
        finally:
            with suppress(psutil.NoSuchProcess):
                worker.kill()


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
