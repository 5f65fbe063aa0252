"""The homework notebook, as handed out and with its solutions, and its checks against the usual mistakes."""

import ast
import json
import re

import numpy as np
import pytest

import specviz
from examples import homework, solve
from examples.homework import scoring
from examples.homework.scoring import Result, judge
from experiments.homework_answers import resembles
from specviz.backends.base import KVCache
from tests.server import ROOT

EXAMPLES = ROOT / "examples"


def code_of(notebook):
    return {cell["id"]: "".join(cell["source"]) for cell in notebook["cells"] if cell["cell_type"] == "code"}


def run(cells):
    """As Jupyter runs them: in one namespace, with each cell showing its last expression. Return what each shows."""
    names, shown = {}, {}
    for name, source in cells.items():
        tree = ast.parse(source)
        last = tree.body.pop().value if isinstance(tree.body[-1], ast.Expr) else ast.Constant(None)
        exec(compile(tree, name, "exec"), names)
        shown[name] = eval(ast.unparse(last), names)
    return shown


@pytest.fixture
def run_smaller(smol, monkeypatch):
    """Run a notebook with fewer texts to train on, and fewer prompts and tokens to score, time and watch."""
    monkeypatch.syspath_prepend(EXAMPLES)
    monkeypatch.setattr(specviz, "load", lambda *_, **__: smol)

    def run_smaller(notebook, num_texts=3, num_prompts=1, num_tokens=6):
        monkeypatch.setattr("homework.scoring.PROMPTS", scoring.PROMPTS[:num_prompts])
        monkeypatch.setattr("homework.scoring.MAX_NEW_TOKENS", num_tokens)
        monkeypatch.setattr("homework.scoring.TIMED_TOKENS", 3)
        cells = {name: re.sub(r"(?<=max_new_tokens=)\d+", "3", code) for name, code in code_of(notebook).items()}
        cells["read-states"] = re.sub(r"(?<=^NUM_TEXTS = ).*", str(num_texts), cells["read-states"])
        return run(cells)

    return run_smaller


def test_each_task_has_a_solution():
    tasks = [name for name, code in code_of(solve.handed_out()).items() if code.startswith("# Your turn")]
    assert list(solve.solutions()) == tasks


def test_no_training_prompt_is_like_a_scoring_prompt():
    lines = (EXAMPLES / "homework/training_texts.jsonl").read_bytes().splitlines()
    assert resembles("Why do the leaves change color in autumn?", scoring.PROMPTS[0])
    assert not any(resembles(json.loads(line)["prompt"], prompt) for line in lines for prompt in scoring.PROMPTS)


def test_training_prompts_are_tokenised_as_a_run_does_it(smol):
    line = (EXAMPLES / "homework/training_texts.jsonl").read_bytes().splitlines()[0]
    trace = smol.generate(json.loads(line)["prompt"], max_new_tokens=1)
    prompt, answer = homework.training_texts(smol.tokenizer)[0]
    assert (prompt, answer[:1]) == (trace.prompt_token_ids, trace.token_ids)


def test_as_handed_out_it_runs_to_the_end_and_says_what_is_missing(run_smaller):
    shown = run_smaller(solve.handed_out())
    assert not any(shown[name] for name in ("check-accept", "check-rejection", "check-head"))
    assert "in the text already" in repr(shown["check-head"])


def test_with_its_solutions_it_runs_to_the_end(run_smaller):
    shown = run_smaller(solve.solved())
    assert [repr(shown[name])[:6] for name in ("check-accept", "check-rejection")] == ["Passed", "Passed"]
    assert [shown[name].settings["drafter"] for name in ("watch-text", "watch-head")] == ["from_text", "my_head"]
    rows = repr(shown["ceiling"]).splitlines()[1:]
    assert {row.split()[0] for row in rows} == {"lookup", "from_text", "my_head", "copy_or_head", "heads"}


@pytest.mark.slow
def test_the_solutions_beat_lookup_even_with_a_quarter_of_the_hidden_states(run_smaller):
    """Judged by tokens per pass, which needs no clock."""
    scoreboard = run_smaller(solve.solved(), num_texts=115, num_prompts=10, num_tokens=48)["ceiling"]
    print(scoreboard)
    reached = {name: result.tokens_per_pass for name, result in scoreboard.results.items()}
    assert reached["from_text"] > 1.1 * reached["lookup"]
    assert reached["heads"] > reached["copy_or_head"] > reached["my_head"] > 1.1 * reached["lookup"]


def num_right(drafts, choices):
    return next((index for index, draft in enumerate(drafts) if draft != choices[index]), len(drafts))


@pytest.mark.parametrize(
    ("accept", "message"),
    [
        (lambda drafts, choices: choices[: num_right(drafts, choices) + 1], "Passed"),
        (lambda drafts, choices: drafts[: num_right(drafts, choices)], "it is the correction"),
        (lambda drafts, choices: choices[: min(num_right(drafts, choices) + 1, len(drafts))], "bonus token"),
        (lambda drafts, choices: drafts[: num_right(drafts, choices) + 1], "rejected draft is in the text"),
        (lambda drafts, choices: [*drafts[: num_right(drafts, choices)], choices[-1]], "not a later one"),
        (lambda drafts, choices: choices[: num_right(drafts, choices[1:]) + 1], "compare those"),
        (lambda drafts, choices: choices[: sum(map(str.__eq__, drafts, choices)) + 1], "after the first wrong"),
        (lambda drafts, choices: choices, "after the first wrong"),
        (lambda drafts, choices: drafts and choices[: num_right(drafts, choices) + 1], "no drafts"),
        (lambda drafts, choices: [drafts[index] for index, _ in enumerate(choices)], "IndexError"),
        (num_right, "gave 2. Return the list"),
        (lambda drafts, choices: None, "gave None"),
    ],
)
def test_the_accept_check_names_the_mistake(accept, message):
    verdict = homework.check_accept(accept)
    assert (bool(verdict), message in repr(verdict)) == (message == "Passed", True), verdict


def rule(keeps=lambda p, q, uniform: uniform < p / q, weights=lambda p, q, draft: np.maximum(p - q, 0)):
    """The rejection rule, with either step replaced. As in the paper, p is the model's and q the drafter's."""

    def function(draft, p, q, rng):
        if keeps(p[draft], q[draft], rng.random()):
            return draft
        ends = np.cumsum(weights(p, q, draft))
        return ends.searchsorted(rng.random() * ends[-1], side="right")

    return function


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (rule(), "Passed"),
        (rule(keeps=lambda p, q, uniform: uniform * p < q), "upside down"),
        (rule(keeps=lambda p, q, uniform: uniform > p / q), "comparison is the wrong way round"),
        (rule(keeps=lambda p, q, uniform: p >= q), "always rejected"),
        (rule(keeps=lambda p, q, uniform: uniform < p), "the model alone"),
        (rule(keeps=lambda p, q, uniform: uniform < p / q / 2), "Work it out by hand"),
        (rule(weights=lambda p, q, draft: p), "from model_probs. That"),
        (rule(weights=lambda p, q, draft: p * (np.arange(5) != draft)), "without the draft"),
        (rule(weights=lambda p, q, draft: q), "from draft_probs"),
        (rule(weights=lambda p, q, draft: abs(p - q)), "absolute difference"),
        (rule(weights=lambda p, q, draft: np.maximum(q - p, 0)), "subtracted the wrong way round"),
        (rule(weights=lambda p, q, draft: p == p.max()), "drawn at random"),
        (rule(lambda p, q, uniform: p >= q, lambda p, q, draft: p), "some of the time.\nAfter a rejection"),
        (rule(lambda p, q, uniform: False, lambda p, q, draft: p), "ignore the draft"),
        (lambda draft, p, q, rng: draft, "Every draft is kept"),
        (lambda draft, p, q, rng: rng.choice(5, p=np.maximum(p - q, 0)), "sum to 1."),
        (lambda draft, p, q, rng: True, "Return one token"),
        (lambda draft, p, q, rng: (draft, True), "Return one token"),
    ],
)
def test_the_rejection_check_names_the_mistake(function, message):
    verdict = homework.check_rejection(function)
    assert (bool(verdict), message in repr(verdict)) == (message == "Passed", True), verdict


def test_a_drafter_that_calls_the_model_scores_no_more_than_plain_decoding(folder, monkeypatch):
    """The clock here counts the model's passes."""
    engine, passes, add_pending = specviz.load(folder, device="cpu"), [], KVCache._add_pending
    monkeypatch.setattr(KVCache, "_add_pending", lambda *call: passes.append(1) or add_pending(*call))
    monkeypatch.setattr(type(engine.runner.model), "now", lambda self: len(passes))
    monkeypatch.setattr(scoring, "MAX_NEW_TOKENS", 21)
    lm_head = engine.runner.model.lm_head.float().numpy()

    def asks_the_model(token_ids, count):
        for _ in range(count):
            token_ids.append((lm_head @ engine.hidden_states(token_ids)[-1]).argmax())
        return token_ids[-count:]

    scoreboard = homework.Scoreboard(engine, ["abc"])
    assert "take too long" in repr(scoreboard.check(asks_the_model, lead=0.05))
    result = scoreboard.results["asks_the_model"]
    assert (result.tokens_per_pass, result.cost, result.score) == (5, 4, 1)


@pytest.mark.parametrize(
    ("result", "message"),
    [
        (Result(1.5, 0.1, 0.3), "Passed. Your score is 1.36, and the goal is 1.30"),
        (Result(1.5, 0.2, 0.3), "take too long"),
        (Result(1.2, 0.0, 0.2), "20% of your first drafts"),
        (Result(1.0, 0.1, 0.01), "almost never right"),
        (Result(1.0, 0.1, 0.01, first_echoes=0.9), "in the text already"),
        (Result(1.0, 0.0, None), "Nothing was drafted"),
    ],
)
def test_a_score_that_falls_short_says_why(result, message):
    assert message in repr(judge(result, goal=1.3))
