import re

import pytest
from playwright.sync_api import expect

from specviz.serving.host import Limits
from tests.test_advice import RATES, bench, bench_run, log_line


def choose(visitor, name, data):
    visitor.part("adviceFile").set_input_files({"name": name, "mimeType": "text/plain", "buffer": data})


@pytest.mark.slow
def test_the_box_advises_on_pasted_text_or_a_file_and_keeps_what_it_refuses(visitor):
    result, text = visitor.part("adviceResult"), visitor.part("adviceText")
    visitor.tab("Tune")
    visitor.press("Use its log instead")
    expect(text).to_be_focused()
    visitor.press("Advise")
    expect(result).to_contain_text("Paste a server’s log")

    text.fill(log_line(RATES))
    visitor.page.get_by_label("Draft cost").fill("0.3")
    visitor.press("Advise")
    expect(result).to_contain_text("In theory, length 2 is the best that your data covers, at about 1.4×.")
    expect(result.locator("tbody tr").nth(4).locator("td")).to_have_text(["3.10", "1.29×", "0.91×", ""])
    expect(result.locator("td", has_text="extrapolated")).to_have_count(12)
    expect(result.locator("code")).to_contain_text(['"num_speculative_tokens": 2', "--spec-draft-n-max 2"])
    expect(result.locator(".finding").nth(1)).to_contain_text(re.compile("length 1 is the best.*If the server is busy"))
    expect(result).to_contain_text("assumed for the verify cost")

    visitor.page.get_by_label("Round cost").fill("0.4")
    visitor.press("Advise")
    expect(result.locator("tr.best", has_text="best idle")).to_contain_text(re.compile("^2.*1.16×"))

    visitor.page.get_by_label("Verify cost").fill("-1")
    expect(result).to_be_empty()
    visitor.press("Advise")
    expect(result).to_contain_text("The verify cost must be a number")
    visitor.page.get_by_label("Verify cost").fill("1")
    choose(visitor, "bench.json", bench(bench_run("<b>mine</b>", 4, RATES)).encode())
    expect(result).to_contain_text("turn speculation off")
    expect(result).to_contain_text("<b>mine</b>")

    choose(visitor, "large.log", b"x" * (Limits().max_trace_mb * 10**6 + 1))
    expect(result).to_contain_text(f"up to {Limits().max_trace_mb} MB")
    text.fill("52.5%")
    visitor.press("Advise")
    expect(result).to_contain_text("That text holds no acceptance rates")
    expect(text).to_have_value("52.5%")
