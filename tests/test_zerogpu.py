import shutil
import sys
from pathlib import Path

import pytest
from gradio_client import Client

from specviz.decoding.costs import Costs
from specviz.inputs.settings import Settings
from specviz.serving import lease
from specviz.serving.host import Host
from specviz.serving.messages import Request
from tests.server import messages
from tests.zerogpu_space import GPU, TOKEN, zerogpu

pytestmark = [pytest.mark.slow, pytest.mark.skipif(sys.platform != "linux", reason="ZeroGPU is Linux")]
UNTUNABLE = {"max_new_tokens": 40, "temperature": 1, "rule": "rejection", "seed": 1}


@pytest.fixture(scope="module")
def model(folder, naive, tmp_path_factory):
    """Stored in float32, so that transformers maps the weights from their file."""
    copy = shutil.copytree(folder, tmp_path_factory.mktemp("cache") / "model")
    naive.save_pretrained(copy)
    return str(copy)


@pytest.fixture(scope="module")
def space(model, heads, tmp_path_factory):
    limits = {"SPECVIZ_MAX_RUNNING": "1", "SPECVIZ_MAX_WAITING": "1", "SPECVIZ_MAX_PROMPT_TOKENS": "50"}
    arguments = "--heads", str(heads), "--draft-model", model
    with zerogpu(model, *arguments, scratch=tmp_path_factory.mktemp("space"), **limits) as space:
        space.at_launch = space.asked.copy(), space.log.read_text()
        yield space


@pytest.fixture
def platform(space):
    for each in (space.answers, space.asked, space.turn, space.left_queue):
        each.clear()
    space.failures = 0
    space.log.write_text("")
    return space


def stream(platform, **request):
    """Unless given other settings, a short run that gets no table."""
    return messages(platform.url, {"kind": "run", "prompt": "abc", "settings": UNTUNABLE, **request}, TOKEN)


def ending(platform, **request):
    return [message for message in stream(platform, **request) if message["type"] != "status"][-1]


def wait_for_gpu(messages):
    assert any("Waiting for a shared GPU" in message.get("text", "") for message in messages)


def test_the_space_checks_and_times_its_model_in_a_lease_of_its_own(space, model):
    (asked,), work = space.at_launch
    assert "token" not in asked
    assert set(work.split()) == {"chain_works", "time_passes", "read_weights"}
    assert Path(model, "model.safetensors").exists()


@pytest.mark.parametrize(("drafter", "answer"), [("heads", "lend"), ("model", "lend"), ("early-exit", "idle")])
def test_a_visitors_lease_holds_only_the_run_and_its_table(platform, tuned, drafter, answer):
    platform.answers.append(answer)
    trace = ending(platform, settings={"drafter": drafter, "draft_length": 3, "max_new_tokens": 12})["trace"]
    assert (trace["hardware"], trace["compute_path"], trace["notes"]) == (GPU, "static", [])
    assert trace["token_ids"] == tuned.generate("abc", max_new_tokens=12).token_ids
    assert len(trace["draft_table"]["chains"]) == 11
    assert ([asked["token"] for asked in platform.asked], platform.log.read_text()) == (list(TOKEN.values()), "")


def test_a_run_whose_drafts_decide_its_text_has_no_table(platform):
    trace = ending(platform)["trace"]
    assert (trace["hardware"], trace["settings"]["tunable"], "draft_table" in trace) == (GPU, False, False)


def test_ready_names_the_gpu_and_its_default_of_a_tree(platform):
    ready = ending(platform, kind="prepare")
    assert (ready["gpu"], ready["tree"]) == (GPU, True)


def test_the_generate_route_borrows_a_gpu_and_says_when_it_got_none(platform):
    client = Client(platform.url, headers=TOKEN, verbose=False, analytics_enabled=False)
    platform.answers += ["lend", "no-runs"]
    lent, refused = (client.predict("abc", 3, 25, api_name="/generate") for _ in range(2))
    assert (lent["hardware"], refused["compute_path"], refused["text"]) == (GPU, "tuned", lent["text"])
    assert "draft_table" not in lent
    assert "runs limit" in refused["notes"][0]


@pytest.mark.parametrize(
    "request_",
    [{"resume": [1, 2]}, {"kind": "sweep", "settings": {"max_new_tokens": 4}}, {"kind": "prepare"}],
    ids=range(3),
)
def test_all_but_generate_stays_on_the_cpu(platform, request_):
    last = ending(platform, **request_)
    assert "CPU" in last.get("trace", last.get("result", last))["hardware"]
    assert not platform.asked


@pytest.mark.parametrize("request_", [{"prompt": "a" * 51}, {"settings": {"exit_layer": 9}}], ids=range(2))
def test_bad_input_costs_no_run(platform, request_):
    assert ending(platform, **request_)["type"] == "error"
    assert not platform.asked


@pytest.mark.parametrize(
    ("answer", "note"),
    [
        ("no-runs", "No GPU was lent (You have exceeded your ZeroGPU runs limit"),
        ("no-time", "No GPU was lent (You have exceeded your ZeroGPU quota"),
        ("no-gpu", "No GPU was lent (No GPU was available)"),
        ("queue-in-vain", "No GPU was lent (No GPU was available after 60s)"),
        ("fail-0", "The GPU that was lent failed"),
        ("fail-1", "The GPU that was lent failed"),
    ],
)
def test_without_a_working_gpu_the_cpu_does_the_run_and_says_why(platform, tuned, answer, note):
    platform.answers.append(answer)
    platform.turn.set()
    trace = ending(platform, settings={})["trace"]
    assert (trace["compute_path"], trace["token_ids"]) == ("tuned", tuned.generate("abc").token_ids)
    assert "draft_table" not in trace  # the slider retunes a CPU's run live
    assert trace["notes"][0].startswith(note)
    assert platform.failures == answer.startswith("fail")


def test_a_gpu_that_fails_in_mid_run_is_not_followed_by_the_cpu(platform):
    platform.answers += ["fail-30", "idle"]
    received = [message for message in stream(platform, settings={}) if message["type"] != "status"]
    assert received[-2]["type"] == "round"
    assert "The run on the GPU broke off" in received[-1]["text"]
    assert ending(platform)["trace"]["hardware"] == GPU


def test_gpu_runs_count_against_the_hosts_limits(platform):
    platform.answers.append("queue")
    wait_for_gpu(first := stream(platform))
    second = stream(platform)
    assert any(message["type"] == "queued" for message in second)
    assert "full right now" in ending(platform)["text"]
    platform.turn.set()
    assert [list(each)[-1]["trace"]["hardware"] for each in (first, second)] == [GPU, GPU]


def test_a_visitor_who_leaves_gives_up_the_place_in_the_queue(platform):
    platform.answers.append("queue")
    wait_for_gpu(waiting := stream(platform))
    waiting.close()
    assert platform.left_queue.wait(60)
    assert ending(platform)["trace"]["hardware"] == GPU


def test_with_no_gpu_at_launch_the_first_run_checks_the_model_for_all(model, tmp_path):
    with zerogpu(model, scratch=tmp_path, at_launch="no-gpu") as platform:
        assert ending(platform)["trace"]["hardware"] == GPU
        assert "chain_works" in platform.log.read_text()
        platform.log.write_text("")
        assert (ending(platform)["trace"]["hardware"], platform.log.read_text()) == (GPU, "")


def test_the_duration_follows_the_drafter_the_length_the_table_and_the_weights(tuned, monkeypatch):
    monkeypatch.setattr(tuned.runner.cost_model, "pass_seconds", [0.005])
    costs = {"heads": Costs((1.0,) * 24, draft=0.1), "model": Costs((1.0,) * 24, draft=1)}
    findings = lease.Findings(
        "static", None, None, GPU, (), tuned.runner.cost_model, costs, tree=True, uses_graphs=True
    )

    def seconds(gigabytes=1, **settings):
        return lease.duration(Request("run", settings=Settings(**settings)), findings, gigabytes * 10**9)

    assert [seconds(), seconds(draft_length=16), seconds(drafter="model", draft_length=16)] == [9, 11, 30]
    assert [seconds(max_new_tokens=8), seconds(drafter="model", draft_length=16, max_new_tokens=512)] == [7, 60]
    assert [seconds(gigabytes=7), seconds(tunable=True)] == [15, 26]


def test_a_bfloat16_checkpoint_is_parked_as_stored_and_run_in_float32(folder, model, tuned):
    parked = lease.Parked(Host((folder, model), device="cpu", backend="static"))
    parked.park(folder)
    halves = parked.num_bytes
    parked.park(model)
    assert parked.num_bytes == pytest.approx(3 * halves, rel=0.01)
    findings = parked.study(folder)
    fresh = lease.Parked(Host((folder,), device="cpu", backend="static"))
    fresh.park(folder)
    for each in (parked, fresh):
        *_, last = each.run(Request("generate", folder, "abc", Settings(max_new_tokens=12)), findings)
        assert last["result"]["dtype"] == "float32"
        assert last["result"]["token_ids"] == tuned.generate("abc", max_new_tokens=12).token_ids
