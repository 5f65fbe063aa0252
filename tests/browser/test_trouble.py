"""With the server gone, slow or without its model, the page says how things really stand."""

import os
import signal

import pytest
from playwright.sync_api import expect

from specviz.loading import hub
from specviz.system.assets import BYTE_MODEL, LARGEST_MODEL, SMALL_MODEL
from specviz.traces import reading
from tests.browser.visitor import recording
from tests.server import serving

IDLE = "export const mount = () => {};"
# The server's stream ends after the second round, as when its process is killed, or it hangs there.
BREAK_OFF = """(hangs) => {
    const fetch = window.fetch;
    window.fetch = async (url, options) => {
        const response = await fetch(url, options);
        if (!response.url.includes("queue/data")) return response;
        window.fetch = fetch;
        const events = (await response.text()).trim().split("\\n\\n").map((event) => JSON.parse(event.slice(6)));
        const batches = events.filter(({ msg }) => msg === "process_generating");
        const texts = batches.map(({ output: { data } }, index) => (index ? data[0][0]?.[2] : data[0]));
        const messages = texts.flatMap((text) => JSON.parse(text ?? "[]"));
        const sent = messages.slice(0, messages.findIndex(({ type }) => type === "round") + 2);
        batches[0].output.data = [JSON.stringify(sent)];
        const event = new TextEncoder().encode(`data: ${JSON.stringify(batches[0])}\\n\\n`);
        return new Response(hangs ? new ReadableStream({ start: (stream) => stream.enqueue(event) }) : event);
    };
}"""


@pytest.mark.slow
def test_a_server_that_dies_mid_run_leaves_a_true_page_and_a_trace_that_saves(visitor):
    visitor.wait_until_ready()
    visitor.set(max_new_tokens=24)
    visitor.page.evaluate(BREAK_OFF)
    visitor.network_may_fail = True
    visitor.page.route("**/static/icon.svg", lambda route: route.abort())
    visitor.generate("Tell me about the history of Rome.")
    visitor.wait_for_finish()
    visitor.cut_off()
    expect(visitor.part("status")).to_have_text("The server cannot be reached.")
    expect(visitor.part("scope")).to_contain_text("until it broke off")
    trace = reading.from_dict(visitor.saved_trace(), "trace")
    assert (len(trace.rounds), trace.text) == (2, visitor.text)

    visitor.press("Dismiss")
    visitor.page.locator("[data-example=loses]").click()
    expect(visitor.page.get_by_role("alert")).to_contain_text("The server cannot be reached")


def test_a_stream_that_falls_silent_goes_on_from_its_last_round(visitor):
    visitor.take_the_clock()
    visitor.set(max_new_tokens=24)
    visitor.allow()
    visitor.page.evaluate(BREAK_OFF, True)
    visitor.generate("def main():")
    expect(visitor.stage).to_have_attribute("data-rounds", "2")
    for _ in range(100):
        if len(visitor.requests) < 2:
            visitor.page.clock.fast_forward(3000)
            visitor.page.wait_for_timeout(50)
    visitor.wait_for_finish()
    trace = visitor.saved_trace()
    assert (len(trace["token_ids"]), trace["text"]) == (24, visitor.text)
    assert (
        visitor.requests[-1]["resume"]
        == trace["token_ids"][: 1 + sum(len(r["token_ids"]) for r in trace["rounds"][:2])]
    )


def test_an_idle_page_notices_that_the_server_has_gone_and_that_it_is_back(visitor):
    visitor.take_the_clock()
    visitor.cut_off()
    visitor.page.clock.fast_forward(20_000)
    expect(visitor.part("status")).to_have_text("The server cannot be reached.")
    visitor.press("Generate")
    expect(visitor.part("notice")).to_contain_text("cannot be reached")
    visitor.page.unroute_all()
    visitor.page.clock.fast_forward(5000)
    expect(visitor.part("status")).to_have_text("The server can be reached again.")
    expect(visitor.part("notice")).to_be_hidden()


@pytest.mark.slow
def test_before_the_scripts_load_only_watch_shows(visit):
    visitor = visit()
    visitor.page.route(
        "**/static/hosts/gradio.js", lambda route: route.fulfill(body=IDLE, content_type="text/javascript")
    )
    visitor.page.reload()
    expect(visitor.part("stage")).to_be_visible()
    expect(visitor.page.locator("[data-in]:not([data-in~=watch]):visible")).to_have_count(0)


@pytest.mark.slow
def test_a_prompt_typed_before_the_page_has_started_stays(visit):
    visitor = visit()
    held = []
    visitor.page.route("**/opening.json", lambda route: held.append(route))
    with visitor.page.expect_request("**/opening.json"):
        visitor.page.reload()
    visitor.field("prompt").fill("quick fingers")
    held[0].continue_()
    expect(visitor.stage).to_have_attribute("data-source", "recording")
    visitor.expect_form(prompt="quick fingers")


@pytest.mark.slow
def test_a_suspended_server_is_said_not_to_answer_and_the_run_goes_on_when_it_does(visitor, server):
    visitor.take_the_clock()
    visitor.set(max_new_tokens=4)
    os.kill(server[1].pid, signal.SIGSTOP)
    try:
        visitor.press("Generate")
        expect(visitor.part("wait")).to_be_visible()
        visitor.page.clock.fast_forward(7000)
        for part in ("status", "wait"):
            expect(visitor.part(part)).to_have_text("The server is not answering.")
    finally:
        os.kill(server[1].pid, signal.SIGCONT)
    visitor.wait_for_finish()
    visitor.wait_until_ready()


def test_stop_while_a_model_loads_withdraws_the_run_and_the_promise(visitor):
    visitor.wait_until_ready()
    visitor.allow(ready=0)
    visitor.set(model=SMALL_MODEL)
    visitor.field("prompt").fill("def main():")
    visitor.press("Generate")
    expect(visitor.part("asked")).to_have_text("def main():")
    expect(visitor.part("wait")).to_be_visible()
    expect(visitor.part("status")).not_to_contain_text("is ready")
    visitor.press("Stop")
    expect(visitor.part("wait")).to_be_hidden()
    visitor.allow()
    expect(visitor.part("status")).to_contain_text("SmolLM2-135M is ready")
    expect(visitor.part("asked")).to_have_text(recording("opening")["prompt"])
    visitor.expect_form(prompt="def main():")


@pytest.mark.slow
def test_a_large_download_is_announced_and_waits_for_a_run(visit, tmp_path):
    models = ["--model", LARGEST_MODEL, "--model", BYTE_MODEL]
    with serving("--device", "cpu", *models, HF_HUB_CACHE=str(tmp_path), HF_HUB_OFFLINE="1") as (url, _):
        visitor = visit(url)
        warning = visitor.part("download")
        expect(warning).to_have_text("SmolLM2-1.7B is a 3.4 GB download, which the first run starts.")
        expect(warning).to_be_in_viewport()
        visitor.expect_form(model=LARGEST_MODEL)
        visitor.set(model=BYTE_MODEL)
        expect(warning).to_be_hidden()
        visitor.wait_until_ready()
        visitor.show({**recording("chain"), "model": LARGEST_MODEL})
        expect(warning).to_be_visible()
        expect(visitor.part("status")).to_have_text("SmolLM2-1.7B is not loaded; Generate loads it.")
        expect(visitor.part("notice")).to_be_hidden()
        visitor.press("Generate")
        expect(visitor.part("notice")).to_contain_text("could not be downloaded")


@pytest.mark.slow
def test_a_notice_comes_into_sight_in_a_frame_as_tall_as_the_page(browser, url):
    page = browser.new_page(viewport={"width": 390, "height": 500})
    page.set_default_timeout(90_000)
    parent = f'<iframe src="{url}" style="width: 370px; height: 1500px"></iframe>'
    page.route(f"{url}/parent", lambda route: route.fulfill(body=parent, content_type="text/html"))
    page.goto(f"{url}/parent")
    frame = page.frame_locator("iframe")
    frame.locator("[data-source]").wait_for()
    page.evaluate("scrollTo(0, 1000)")
    frame.locator("[data-ref=traceFile]").set_input_files({"name": "a.json", "mimeType": "text/csv", "buffer": b"a,b"})
    expect(frame.get_by_role("alert")).to_contain_text("not a specviz trace")
    expect(frame.get_by_role("alert")).to_be_in_viewport(ratio=1)
    page.close()


def test_a_download_reports_one_rising_count_against_its_whole_size(monkeypatch, tmp_path):
    class File:
        will_download, file_size = True, 500

    def snapshot_download(name, tqdm_class, dry_run=False, **options):
        if dry_run:
            return [File(), File()]
        received, written = tqdm_class(total=0, unit="B"), tqdm_class(total=0, unit="B")
        for _ in range(2):
            received.total = written.total = received.total + 500
            for bar, count in [(received, 200), (written, 100), (received, 300), (written, 400)]:
                bar.update(count)
        return tmp_path

    reports = []
    monkeypatch.setattr(hub, "snapshot_download", snapshot_download)
    hub.fetch("made-up/two-files", progress=lambda *report: reports.append(report))
    assert reports == [(done, 1000) for done in (200, 200, 500, 500, 700, 700, 1000, 1000)]


@pytest.mark.slow
def test_with_no_hub_and_no_cache_the_lesson_still_plays_and_the_page_says_why(visit, tmp_path):
    with serving(HF_HUB_OFFLINE="1", HF_HUB_CACHE=str(tmp_path)) as (address, _):
        visitor = visit(address)
        expect(visitor.page.get_by_role("alert")).to_contain_text("not cached and could not be downloaded")
        expect(visitor.part("status")).to_contain_text("is not loaded")
        visitor.press("Lesson")
        expect(visitor.part("lessonTitle")).to_have_text("One token a pass is slow")
        visitor.page.close()
