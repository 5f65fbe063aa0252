"""Light or dark: the address can ask for one, and the switch is remembered."""

import pytest

from specviz.cli import main


def is_dark(visitor):
    visitor.page.wait_for_selector("[data-source]")
    return visitor.page.evaluate("document.body.classList.contains('dark')")


@pytest.fixture(params=[pytest.param("app", marks=pytest.mark.slow), "export"])
def address(request, plotly, tmp_path):
    if request.param == "app":
        return request.getfixturevalue("url") + "/"
    main(["export", "--lesson", "-o", str(tmp_path / "index.html")])
    return (tmp_path / "index.html").as_uri()


def test_the_theme_that_the_address_asks_for_outlives_an_example_and_the_switch_outlives_both(visit, address):
    visitor = visit(f"{address}?__theme=light", color_scheme="dark")
    visitor.example("loses")
    visitor.page.reload()
    assert not is_dark(visitor)

    for _ in range(2):
        visitor.part("theme").click()
    visitor.page.evaluate("sessionStorage.clear()")  # as in a new tab
    visitor.open(address)
    assert not is_dark(visitor)
    visitor.open(f"{address}?__theme=dark")
    assert is_dark(visitor)
