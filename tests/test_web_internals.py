"""Each name that we use of Gradio and `spaces` beyond their documented APIs, and what happens when one is gone."""

import asyncio
from contextvars import copy_context
from importlib.resources import files
from types import SimpleNamespace

import gradio as gr
import pytest
from gradio import data_classes
from gradio.context import LocalContext
from gradio.routes import App
from starlette.responses import PlainTextResponse
from starlette.testclient import TestClient

from specviz.serving import spaces_internals
from specviz.serving.host import Host, Limits
from specviz.ui import app as ui
from specviz.ui import gradio_internals, guard
from specviz.ui.unread import dropping_unread

ENDPOINTS = ui._endpoints(Host(), start=None)


@pytest.fixture
def blocks():
    return ui._blocks(Host(), ENDPOINTS)


@pytest.fixture
def app(blocks, monkeypatch):
    monkeypatch.setattr(guard, "PATIENCE", 0.05)
    return App.create_app(blocks)


@pytest.mark.parametrize(
    ("route", "field"), [("queue/join", "data"), ("call", "data"), ("cancel", "event_id"), ("reset", "event_id")]
)
def test_gradio_says_what_each_route_requires(route, field):
    assert gradio_internals.body_model(route).model_fields[field].is_required()


def test_gradio_numbers_the_functions_in_the_order_that_the_guard_expects(blocks):
    numbered = [(each["id"], each["api_name"]) for each in blocks.get_config_file()["dependencies"]]
    assert numbered == [(index, endpoint.__name__) for index, endpoint in enumerate(ENDPOINTS)]


def test_without_gradios_model_of_a_body_calls_get_through_and_the_other_checks_stay(monkeypatch, caplog):
    monkeypatch.delattr(data_classes, "PredictBody")
    monkeypatch.setattr(gradio_internals, "body_model", gradio_internals.body_model.__wrapped__)
    client = TestClient(guard.Guard(PlainTextResponse("passed"), Limits(), ENDPOINTS))
    answers = [client.post("/gradio_api/queue/join", json={"data": [{}], "fn_index": index}) for index in (1, 9)]
    assert [answer.status_code for answer in answers] == [200, 422]
    assert "With this Gradio" in caplog.text


def test_an_answer_that_nobody_reads_is_dropped_and_its_work_stops(app, blocks):
    queue, job = blocks._queue, SimpleNamespace(session_hash="gone", _id="job", alive=True)
    sessions, queue.active_jobs = queue.pending_messages_per_session, [[job]]
    queue.pending_event_ids_session["gone"] = {"job"}

    async def visit():
        queue.delete_lock = asyncio.Lock()
        for name in ("reading", "gone"):
            sessions[name] = asyncio.Queue()
            sessions[name].put_nowait(object())
        async with dropping_unread(app), asyncio.timeout(60):
            while "gone" in sessions:
                sessions["reading"].get_nowait()
                sessions["reading"].put_nowait(object())
                await asyncio.sleep(0)

    asyncio.run(visit())
    assert (list(sessions), queue.pending_event_ids_session, job.alive) == (["reading"], {}, False)


def test_without_gradios_queue_unread_answers_are_kept_and_the_log_says_so(app, blocks, caplog):
    del blocks._queue.pending_messages_per_session

    async def live():
        async with dropping_unread(app), asyncio.timeout(60):
            while "answers that nobody reads are kept" not in caplog.text:
                await asyncio.sleep(0.01)

    asyncio.run(live())
    assert [record.levelname for record in caplog.records] == ["WARNING"]


def test_leaving_the_gpu_queue_marks_this_requests_event_alone(blocks):
    ours, theirs = (SimpleNamespace(_id=name, alive=True) for name in ("ours", "theirs"))
    blocks._queue.active_jobs = [[theirs], [ours]]

    def in_a_request():
        LocalContext.blocks.set(blocks)
        LocalContext.event_id.set("ours")
        return spaces_internals.way_out_of_the_queue()

    copy_context().run(in_a_request)()
    assert (ours.alive, theirs.alive) == (False, True)


def test_without_that_way_out_a_run_can_still_start_and_stop(monkeypatch, caplog):
    monkeypatch.delattr("spaces.zero.gradio.get_event")
    spaces_internals.way_out_of_the_queue()()
    assert "a stopped run stays in the GPU queue" in caplog.text


def test_spaces_still_reads_the_mark_and_gives_its_workers_errors_their_title():
    """Showing either takes a Space, as in the slow tests of test_zerogpu.py."""
    assert "not connection_event.alive" in files("spaces").joinpath("zero/client.py").read_text("utf-8")
    assert 'error("ZeroGPU worker error"' in files("spaces").joinpath("zero/wrappers.py").read_text("utf-8")
    errors = gr.Error("CUDA error", title="ZeroGPU worker error"), gr.Error("No GPU"), RuntimeError()
    assert list(map(spaces_internals.is_workers_failure, errors)) == [True, False, False]
