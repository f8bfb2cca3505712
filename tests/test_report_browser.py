"""The report in Chromium."""

import re
import shutil

import numpy as np
import pandas as pd
import pytest
from playwright.sync_api import expect, sync_playwright
from ruamel.yaml import YAML
from samples import blobs

from dpc_dask import cluster

MARKUP = "</script><img src=x onerror=alert(1)><b>&amp;"
QUIET = "gpu", "quic", "background-networking", "component-update", "sync"


@pytest.fixture(scope="module")
def result():
    frame = pd.DataFrame(blobs(1500), columns=[MARKUP, "$y_$"])
    return cluster(frame, id=[f"{MARKUP}{row}" for row in range(len(frame))], affinity={})


@pytest.fixture(scope="module")
def page(result, tmp_path_factory):
    if (chromium := shutil.which("chromium")) is None:
        pytest.skip("chromium is not on PATH")
    path = tmp_path_factory.mktemp("report") / "report.html"
    result.report(path)
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium, args=[f"--disable-{x}" for x in QUIET])
        page, complaints, requests = browser.new_page(viewport={"width": 1400, "height": 900}), [], []
        page.on(
            "console", lambda message: message.type in ("error", "warning") and complaints.append(message)
        )
        page.on("pageerror", lambda error: complaints.append(error))
        page.on("dialog", lambda dialog: (complaints.append(dialog), dialog.dismiss()))
        page.on("request", lambda request: requests.append(request.url))
        page.goto(path.as_uri(), timeout=120_000)
        page.wait_for_selector("body.drawn", timeout=120_000)
        yield page
        browser.close()
    assert complaints == []
    assert [url for url in requests if not url.startswith("data:")] == [path.as_uri()]


def drag(page, plot, start, end):
    """Between two places given as shares of the plot's width and height, from its top left."""
    page.locator(plot).scroll_into_view_if_needed()
    box = page.locator(f"{plot} .nsewdrag").bounding_box()
    page.mouse.move(box["x"] + start[0] * box["width"], box["y"] + start[1] * box["height"])
    page.mouse.down()
    page.mouse.move(box["x"] + end[0] * box["width"], box["y"] + end[1] * box["height"], steps=3)
    page.mouse.up()


def centers_taken(page):
    text = page.locator("#taken").inner_text()
    return int(re.search(r"[\d,]+", text)[0].replace(",", "")), "at least" not in text


def test_the_rectangle_counts_the_centres_that_its_lines_give(page, result):
    drag(page, "#decision_graph", (0.4, 0.45), (0.99, 0.01))
    expect(page.locator("#lines")).to_contain_text("rule: threshold")
    again = result.recluster(**YAML().load(page.locator("#lines").inner_text()))
    assert again.n_clusters > 3
    assert centers_taken(page) == (again.n_clusters, True)


def test_a_count_is_exact_or_says_that_it_is_not(page, result):
    kinds = set()
    for shares in (0, 0.9), (0.5, 0.8), (0.9, 0.5), (0.1, 0.1):
        min_rho, min_delta = np.quantile(result.rho, shares[0]), np.quantile(result.delta, shares[1])
        page.fill("#min_rho", str(min_rho))
        page.fill("#min_delta", str(min_delta))
        count, is_exact = centers_taken(page)
        truth = ((result.rho > min_rho) & (result.delta > min_delta)).sum()
        assert count == truth if is_exact else count <= truth
        kinds.add(is_exact)
    assert kinds == {True, False}


def test_markup_stays_text(page, result):
    assert page.locator("#map .xtitle").text_content() == MARKUP
    assert page.locator("#clusters").get_by_text(f"{MARKUP}{result.centers[0]}", exact=True).count() == 1
    page.locator("#gamma .scatter .point").last.hover(force=True)
    expect(page.locator("#gamma .hovertext")).to_contain_text(f"id {MARKUP}")
    assert page.locator("img").count() == 0
    assert "<img" not in result._repr_html_()


def test_the_map_is_painted_again_when_zoomed(page):
    image = page.locator("#map .imagelayer image")
    before = image.get_attribute("xlink:href")
    drag(page, "#map", (0.1, 0.1), (0.5, 0.5))
    expect(image).not_to_have_attribute("xlink:href", before)


def test_the_table_sorts_by_number(page, result):
    page.get_by_role("button", name="centre row").click()
    rows = page.locator("#clusters td:nth-child(6)").all_inner_texts()
    assert list(map(int, rows)) == sorted(result.centers, reverse=True)
