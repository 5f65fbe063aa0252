"""Whatever one visitor sends to our own server on localhost, there is an answer, and the next is served."""

import asyncio
import base64
import json
import socket
from contextlib import ExitStack
from urllib.parse import urlsplit

import httpx
import pytest
from gradio_client import Client
from hypothesis import given, settings
from hypothesis import strategies as st

from specviz.advice import advise
from specviz.serving.host import Limits
from specviz.ui import convert, guard
from tests.conftest import FIXTURES
from tests.server import messages, serving
from tests.strategies import json_values, requests, spliced, with_a_value_replaced

STORED = (FIXTURES / "trace-1.json").read_text(encoding="utf-8")
ORDINARY = {"kind": "run", "prompt": "abc", "settings": {"max_new_tokens": 4}}
JOIN = json.dumps({"data": [ORDINARY], "fn_index": 1, "session_hash": "visitor"})
anything = json_values(["data", "fn_index", "session_hash", "event_id", "to", "file", "trace", "\ud83d"])


@pytest.fixture(scope="module")
def log(tmp_path_factory):
    return tmp_path_factory.mktemp("server") / "log"


@pytest.fixture(scope="module")
def url(folder, log):
    """A server as on a campus: it has a root path, and an outgoing proxy that cannot reach it."""
    with log.open("a") as file, socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        proxy = f"http://127.0.0.1:{deaf.getsockname()[1]}"
        campus = {"GRADIO_ROOT_PATH": "/lab/demo", "http_proxy": proxy, "no_proxy": "", "NO_PROXY": ""}
        with serving("--model", folder, "--device", "cpu", log=file, **campus) as (url, _):
            yield url


@pytest.fixture(scope="module")
def post(url):
    with httpx.Client(base_url=url, timeout=120, headers={"Content-Type": "application/json"}) as client:
        yield lambda route, body: client.post(route, content=body, headers={"Connection": "close"})


@pytest.fixture(autouse=True)
def nothing_crashed_and_the_next_visitor_is_served(url, log):
    log.write_text("")
    yield
    assert len(list(messages(url, ORDINARY))[-1]["trace"]["token_ids"]) == 4
    assert "Traceback" not in log.read_text()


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


@pytest.mark.parametrize("root_path", ["", "/lab/demo"], ids=["stripped", "kept"])
def test_the_players_files_are_served_and_unused_routes_are_closed(url, root_path):
    with httpx.Client(base_url=url + root_path, timeout=120) as client:
        for path in ("static/hosts/gradio.js", "vendor/gradio-client.js", "recordings/examples.json", "plotly.js"):
            assert client.head(f"/specviz/{path}").status_code == 200
        assert f'"og:image" content="{url}/lab/demo/specviz/static/preview.png"' in client.get("/").text
        for route in ("upload", "run/work", "component_server", "file=app.py"):
            method = "GET" if route.startswith("file") else "POST"
            assert "no such route" in refusal(client.request(method, f"/gradio_api/{route}"))


@pytest.mark.parametrize(
    ("route", "body"),
    [
        ("queue/join", {"data": [], "fn_index": 9, "session_hash": "visitor"}),
        ("queue/join", {"data": float("nan"), "fn_index": 1, "session_hash": "visitor"}),
        ("call/none", {"data": []}),
        ("call/generate", {"data": ["abc"]}),
        ("call/v2/generate", {"prompt": "abc", "length": 3}),
        ("call/v2/generate", {}),
        ("cancel", {"event_id": "\ud83d"}),
    ],
    ids=range(7),
)
def test_a_call_of_no_function_or_with_the_wrong_arguments_is_refused(post, route, body):
    assert refusal(post(f"/gradio_api/{route}", json.dumps(body))).endswith(".")


def test_generate_takes_its_arguments_by_name(url, post):
    event = post("/gradio_api/call/v2/generate", json.dumps({"prompt": "abc", "max_new_tokens": 3})).json()["event_id"]
    answer = httpx.get(f"{url}/gradio_api/call/v2/generate/{event}", timeout=120).text.rpartition("data: ")[2]
    assert len(json.loads(answer)[0]["token_ids"]) == 3


def test_a_header_with_a_table_gets_through(url):
    written = list(messages(url, {**ORDINARY, "settings": {}}))[-1]["trace"]["token_ids"]
    *earlier, header = messages(url, {**ORDINARY, "settings": {"tunable": True}, "resume": written})
    assert {message["type"] for message in earlier} == {"ready"}
    assert len(header["trace"]["draft_table"]["chains"]) == len(written) - 1 > 100


def test_stalled_uploads_and_unread_pages_hold_up_nobody(url, post):
    def start(length, body):
        connection = stack.enter_context(socket.create_connection(("127.0.0.1", urlsplit(url).port)))
        connection.sendall(
            f"POST /specviz/convert HTTP/1.1\r\nHost: a\r\nContent-Length: {length}\r\n\r\n{body}".encode()
        )

    lesson = json.dumps({"to": "lesson"})
    with ExitStack() as stack:
        for _ in range(8):
            start(1000, "{")
            start(len(lesson), lesson)
        request = {"to": "trace", "file": base64.b64encode(STORED.encode()).decode()}
        (message,) = httpx.post(f"{url}/specviz/convert", json=request, timeout=guard.PATIENCE / 2).json()
    assert message["result"]["text"] == json.loads(STORED)["text"]


def test_past_the_limit_on_open_files_the_oldest_upload_is_cut_off(monkeypatch):
    monkeypatch.setattr(convert, "MAX_OPEN", 2)

    async def stall():
        converter, never = convert.Converter(Limits()), asyncio.Event().wait
        uploads = [asyncio.create_task(converter({"type": "http"}, never, None)) for _ in range(3)]
        await asyncio.wait_for(uploads[0], 60)
        return [upload.done() for upload in uploads]

    assert asyncio.run(stall()) == [True, False, False]


def test_advice_counts_the_cost_of_a_round(post):
    def advice(**costs):
        request = {"to": "advice", "file": base64.b64encode(STORED.encode()).decode(), **costs}
        return post("/specviz/convert", json.dumps(request)).json()[0]["result"]

    assert advice(round_cost=0.5) == json.loads(json.dumps(advise(STORED, "That file", None, None, 0.5))) != advice()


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
    assert post(f"/gradio_api/{route}", body).status_code in (200, 400, 422)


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
