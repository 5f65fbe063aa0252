"""The rounds that the page makes from a draft table are the engine's own, at every length."""

import json
import shutil
import subprocess

import pytest

import specviz
from specviz.player.resources import STATIC
from specviz.system.assets import BYTE_MODEL
from specviz.traces import reading

pytestmark = pytest.mark.skipif(not shutil.which("node"), reason="needs Node")

UNTIMED = [
    "draft_length",
    "draft_ids",
    "draft_parents",
    "draft_texts",
    "draft_sources",
    "accepted",
    "token_ids",
    "texts",
]
EVERY_LENGTH = """
import { json } from "node:stream/consumers";
import { replan } from "./model/replan.js";
import { Run } from "./model/run.js";
const run = new Run({ trace: await json(process.stdin), source: "recording" });
console.log(JSON.stringify(Array.from({ length: 17 }, (_, length) => replan(run, length).toTrace())));
"""


@pytest.fixture(scope="module")
def byte_model():
    return specviz.load(BYTE_MODEL, device="cpu")


def untimed(round_):
    choices = [position and position["choice"] for position in round_["positions"]]
    return [round_[name] for name in UNTIMED], choices, round_["matches_plain"]


@pytest.mark.parametrize(
    "settings",
    [{}, {"temperature": 0.8, "seed": 3}, {"drafter": "lookup", "stop": "("}],
    ids=["greedy", "coupled", "stop"],
)
def test_the_pages_rounds_are_the_engines_at_every_length(byte_model, settings):
    prompt, settings = "import os\nimport sys\nimport ", {"max_new_tokens": 24, **settings}
    trace = json.dumps(byte_model.generate(prompt, tunable=True, **settings).to_dict()).encode()
    command = ["node", "--input-type=module", "--eval", EVERY_LENGTH]
    for length, saved in enumerate(json.loads(subprocess.check_output(command, input=trace, cwd=STATIC))):
        planned = reading.from_dict(saved, "trace").to_dict()
        real = byte_model.generate(prompt, draft_length=length, **settings).to_dict()
        assert list(map(untimed, planned["rounds"])) == list(map(untimed, real["rounds"])), length
        assert (planned["text"], {round_["replanned"] for round_ in planned["rounds"]}) == (real["text"], {True})
        assert saved["summary"]["speedup"] == pytest.approx(planned["summary"]["speedup"])
        assert saved["summary"]["estimated"] is planned["summary"]["estimated"] is True
