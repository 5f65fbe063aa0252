"""Whatever one visitor sends to our own server on localhost, there is an answer, and the next is served."""

import asyncio
import base64
import json
from types import SimpleNamespace

import httpx
import pytest
from gradio.queueing import Queue
from gradio_client import Client
from hypothesis import given, settings
from hypothesis import strategies as st

from specviz.ui import guard
from tests.conftest import FIXTURES
from tests.server import messages, serving
from tests.strategies import json_values, requests, spliced, with_a_value_replaced

STORED = (FIXTURES / "trace-1.json").read_text(encoding="utf-8")
ORDINARY = {"kind": "run", "prompt": "abc", "settings": {"max_new_tokens": 4}}
JOIN = json.dumps({"data": [ORDINARY], "fn_index": 1, "session_hash": "visitor"})
anything = json_values(["data", "fn_index", "session_hash", "event_id", "to", "file", "trace", "\ud83d"])


@pytest.fixture(scope="module")
def url(folder):
    with serving("--model", folder, "--device", "cpu") as (url, _):
        yield url


@pytest.fixture(scope="module")
def post(url):
    with httpx.Client(base_url=url, timeout=120, headers={"Content-Type": "application/json"}) as client:
        # Gradio closes a connection after an error of its own.
        yield lambda route, body: client.post(route, content=body, headers={"Connection": "close"})


@pytest.fixture(autouse=True)
def the_next_visitor_is_served(url):
    yield
    assert len(list(messages(url, ORDINARY))[-1]["trace"]["token_ids"]) == 4


def refusal(response):
    assert response.status_code == 422
    return response.json()["detail"][0]["message"]


def work(**raw_json):
    fields = "".join(f', "{name}": {text}' for name, text in raw_json.items())
    return '{"data": [{"kind": "run", "prompt": "abc"' + fields + "}]}"


@pytest.mark.parametrize(
    ("body", "message"),
    [
        (work(resume="[" * 600 + "]" * 600), "nests them too deeply"),
        (work(resume="[" + "{}," * 60_000 + "{}]"), "too many lists"),
        (work(settings='{"draft_length": ' + "9" * 5000 + "}"), "over 1,000 digits"),
        (work(resume='{"path": "notes.txt", "meta": {"_type": "gradio.FileData"}}'), "no file by its path"),
        (json.dumps({"data": [ORDINARY], "session_hash": "a" * 1000}), "reload the page"),
        (b"\xff", "reload the page"),
    ],
    ids=range(6),
)
def test_a_request_that_would_be_costly_to_parse_or_keep_is_refused(post, body, message):
    assert message in refusal(post("/gradio_api/call/work", body))


@pytest.mark.parametrize(
    ("route", "message"), [("/gradio_api/queue/join", "too large"), ("/specviz/convert", "up to 10 MB")]
)
def test_a_body_is_limited_even_if_it_does_not_say_its_length(post, route, message):
    assert message in refusal(post(route, (b" " * 1_000_000 for _ in range(20))))


@pytest.mark.parametrize("route", ["upload", "run/work", "component_server", "file=app.py"])
def test_routes_that_the_page_does_not_use_are_closed(url, route):
    method = "GET" if route.startswith("file") else "POST"
    assert "no such route" in refusal(httpx.request(method, f"{url}/gradio_api/{route}"))


def test_odd_settings_get_one_clear_message_or_their_meaning(url):
    def ending(**given):
        return list(messages(url, {**ORDINARY, "settings": {"max_new_tokens": 4, **given}}))[-1]

    assert ending(stop=["\ud83d"])["text"].startswith("stop must be")
    assert ending(top_k=1e20, temperature=1)["trace"]["settings"]["top_k"] == 0


@pytest.mark.parametrize(
    ("arguments", "message"),
    [(("abc", "9" * 5000), "draft_length must be"), (("a" * 3_000_000,), "up to 2,048 tokens")],
    ids=range(2),
)
def test_gradios_python_client_shows_our_refusals(url, arguments, message):
    with pytest.raises(Exception, match=message):
        Client(url, verbose=False, analytics_enabled=False).predict(*arguments, api_name="/generate")


@given(requests())
def test_any_request_for_work_ends_in_a_result_or_a_message_of_our_own(url, raw):
    last = [message for message in messages(url, raw) if message["type"] != "status"][-1]
    assert last["type"] in ("ready", "header", "result", "error")
    assert "The run failed" not in last.get("text", "")


@settings(max_examples=20)
@given(st.tuples(st.just("abc") | anything, st.just(2) | anything, st.just(3) | anything))
def test_any_arguments_to_generate_give_a_trace_or_a_message_of_our_own(url, post, arguments):
    event = post("/gradio_api/call/generate", json.dumps({"data": arguments})).json()["event_id"]
    answer = json.loads(httpx.get(f"{url}/gradio_api/call/generate/{event}", timeout=120).text.rpartition("data: ")[2])
    assert answer["error"].endswith(".") if isinstance(answer, dict) else answer[0]["format"] == 1


@settings(max_examples=80)
@given(
    st.sampled_from(["queue/join", "call/work", "call/v2/generate", "call/none", "cancel", "reset"]),
    st.binary() | anything.map(json.dumps) | spliced([JOIN]) | with_a_value_replaced([JOIN], anything),
)
def test_any_body_is_answered(post, route, body):
    assert post(f"/gradio_api/{route}", body).status_code in (200, 400, 422, 500)  # Gradio's, for an unknown function


@given(st.sampled_from(["trace", "page", "compact"]), spliced([STORED]) | with_a_value_replaced([STORED], anything))
def test_any_file_is_converted_or_refused(post, to, file):
    request = {"to": to, "file": base64.b64encode(file).decode(), "name": "run.html"}
    (message,) = post("/specviz/convert", json.dumps(request)).json()
    assert message["type"] == "result" or message["text"].startswith("That file")


@given(st.just(STORED.encode()) | with_a_value_replaced([STORED], anything), anything, anything | st.just(10**400))
def test_any_file_and_costs_give_advice_or_a_message_of_our_own(post, file, draft_cost, verify_cost):
    costs = {"draft_cost": draft_cost, "verify_cost": verify_cost}
    request = {"to": "advice", "file": base64.b64encode(file).decode(), **costs}
    (message,) = post("/specviz/convert", json.dumps(request)).json()
    assert message["type"] == "result" or "The run failed" not in message["text"]


def test_an_answer_that_nobody_reads_is_dropped(monkeypatch):
    queue, unread, clock = Queue(True, 1, 1, None, None), guard.Unread(), SimpleNamespace(monotonic=lambda: 0)
    monkeypatch.setattr(guard, "time", clock)

    async def visit():
        queue.delete_lock, sessions = asyncio.Lock(), queue.pending_messages_per_session
        for name in ("gone", "reading"):
            sessions[name] = asyncio.Queue()
            for _ in range(2):
                sessions[name].put_nowait(object())
        await unread.drop_stale(queue)
        sessions["reading"].get_nowait()
        clock.monotonic = lambda: guard.PATIENCE + 1
        await unread.drop_stale(queue)
        return list(sessions)

    assert asyncio.run(visit()) == ["reading"]
