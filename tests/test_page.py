"""The report in headless Chromium, with the network off."""

import os
import shutil
from datetime import timedelta

import numpy as np
import pytest
from playwright.sync_api import sync_playwright
from results_folders import MONDAY, Recording, rows_of, street, write_folder
from typed_tables import as_csv

from passerby.activity.calibrating import calibrate
from passerby.activity.comparison import around
from passerby.activity.report import build_report
from passerby.detection.folder import RecorderNote

SCRIPT, FORMULA = "<script>document.title='run'</script><img src=x>", "=1+1"
CHARTS = """() => [...document.querySelectorAll('svg[role=img]')].map(chart => ({
    name: chart.getAttribute('aria-label'),
    width: chart.getBoundingClientRect().width,
    marks: [...chart.querySelectorAll('.data')].filter(mark => mark.getBoundingClientRect().width > 2).length,
}))"""
COLLIDING_LABELS = """() => [...document.querySelectorAll('.plot')].flatMap(plot => {
    const labels = [...plot.querySelectorAll('text')].map(t => [t.textContent, t.getBoundingClientRect()]);
    const meet = (a, b) => a.left < b.right && b.left < a.right && Math.abs(a.top - b.top) < a.height - 3;
    return labels.filter(
        ([, a], n) => a.left < 0 || a.right > innerWidth || labels.slice(0, n).some(([, b]) => meet(a, b))
    ).map(([text]) => text);
})"""


@pytest.fixture(scope="module")
def browser():
    path = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
    if not path:
        (pytest.fail if os.environ.get("CI") else pytest.skip)("Chromium is not installed")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path)


@pytest.fixture(scope="module")
def folders(tmp_path_factory):
    root, recordings = tmp_path_factory.mktemp("pages"), []
    arrivals, p = street(11)
    for name in ("north", SCRIPT, FORMULA):
        starts_s = [at for at in range(0, len(p), 3_600) if name == "north" or not 80_000 < at < 150_000]
        recordings += [Recording(p[at : at + 120], MONDAY + timedelta(seconds=at), name) for at in starts_s]
    places = {
        "north": RecorderNote(latitude=51.5, longitude=0),
        SCRIPT: RecorderNote(latitude=51.501, longitude=0),
    }
    write_folder(root / "full", recordings, failed=[SCRIPT], recorders=places)
    counts = [
        ["north", f"2024-05-13 {h}:00", f"{h}:02", arrivals[h * 3_600 :][:120].sum()] for h in range(24)
    ]
    (root / "counts.csv").write_text(as_csv([["recorder", "start", "end", "people"], *counts]))
    calibrate(root / "full", root / "counts.csv")
    build_report(root / "full", compare=around(MONDAY.date() + timedelta(6)), title=SCRIPT)
    build_report(write_folder(root / "short", [Recording(np.linspace(0, 1, 10))]))
    build_report(write_folder(root / "clips", [Recording([n / 50] * 3) for n in range(50)]))
    return root


@pytest.mark.parametrize("width_px", [1_280, 360])
@pytest.mark.parametrize(("name", "charts"), [("full", 17), ("short", 3), ("clips", 2)])
def test_every_chart_is_drawn_and_fits_with_no_error_and_no_request(browser, folders, name, charts, width_px):
    url = (folders / name / "report.html").as_uri()
    with browser.new_context(offline=True, viewport={"width": width_px, "height": 800}) as context:
        page, complaints, requests = context.new_page(), [], []
        page.on("console", lambda message: complaints.append(message.text))
        page.on("pageerror", complaints.append)
        page.on("request", lambda request: requests.append(request.url))
        page.goto(url)
        drawn = page.evaluate(CHARTS)
        assert (complaints, requests, len(drawn)) == ([], [url], charts)
        assert [chart["name"] for chart in drawn if not chart["marks"] or chart["width"] < 200] == []
        assert page.evaluate("document.documentElement.scrollWidth") <= width_px
        assert page.evaluate(COLLIDING_LABELS) == []


def test_names_stay_text_and_the_page_prints(browser, folders):
    with browser.new_context(offline=True) as context:
        page = context.new_page()
        page.goto((folders / "full" / "report.html").as_uri())
        assert page.title() == SCRIPT and page.locator("script, img").count() == 0
        assert SCRIPT in page.locator("table").last.inner_text()
        assert 4 <= page.pdf(format="A4").count(b"/Type /Page\n") <= 9
    for table in ("seconds", "events", "files", "activity", "comparison"):
        assert f"'{FORMULA}" in {row["recorder"] for row in rows_of(folders / "full" / f"{table}.csv")}
