import os
import shutil

import pytest

CHROMIUM = next(filter(None, map(shutil.which, ["chromium", "chromium-browser", "chrome"])), None)
pytestmark = pytest.mark.skipif(CHROMIUM is None, reason="Chromium is not on PATH")


@pytest.fixture(scope="module")
def browser():
    from playwright.sync_api import sync_playwright

    is_root = hasattr(os, "geteuid") and os.geteuid() == 0
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(
            executable_path=CHROMIUM,
            chromium_sandbox=not is_root,
            args=["--disable-gpu", "--disable-quic"],
        )


@pytest.fixture
def open_report(browser, tmp_path):
    """Opens a report away from its folder, offline. Any complaint or request fails the test."""
    page, trouble = browser.new_page(offline=True, reduced_motion="reduce"), []
    alone = tmp_path / "report.html"
    page.on("console", lambda message: trouble.append(message.text))
    page.on("pageerror", trouble.append)
    page.on("dialog", lambda dialog: (trouble.append(dialog.message), dialog.dismiss()))
    page.on("request", lambda r: r.url == alone.as_uri() or trouble.append(r.url))

    def opened(folder, width=1200):
        shutil.copy(folder / "report.html", alone)
        page.set_viewport_size({"width": width, "height": 800})
        page.goto(alone.as_uri())
        return page

    yield opened
    page.close()
    assert trouble == []


@pytest.mark.parametrize("width", [1400, 340])
@pytest.mark.parametrize("kind", ["run_folder", "sweep_folder"])
def test_the_page_stands_alone_and_fits(open_report, request, names, kind, width):
    page = open_report(request.getfixturevalue(kind), width)
    assert page.evaluate("document.documentElement.scrollWidth") <= width
    assert min(page.evaluate("[...document.images].map((image) => image.naturalWidth)")) > 0
    assert page.locator("script").count() == 1
    assert all(name in page.inner_text("main") for name in names[:3])
    for anchor in page.eval_on_selector_all("nav a", "links => links.map((a) => a.hash)"):
        assert page.locator(anchor).count() == 1


def test_a_run_has_every_section_and_marks_its_estimates(open_report, run_folder):
    page = open_report(run_folder)
    assert page.locator("h2").all_inner_texts() == [
        *("Detection", "By kind", "Timelines", "Animations", "Mistakes", "Operations"),
        *("Spikes", "Latency", "Energy", "Chip", "Repeat it"),
    ]
    assert set(page.locator("#energy .badge").all_inner_texts()) == {"estimated"}
    assert set(page.locator("#detection .badge").all_inner_texts()) == {"measured"}
    assert all(text.startswith("≈") for text in page.locator("td.estimated").all_inner_texts())


def test_a_player_plays_and_scrubs(open_report, run_folder):
    player = open_report(run_folder).locator(".player").first
    player.locator("input").fill("15")
    assert player.locator("output").inner_text().startswith("0.85 s")
    assert player.locator("img").evaluate("image => image.style.objectPosition") == "0px 100%"
    player.get_by_text("Play").click()
    player.locator("output", has_not_text="0.85 s").wait_for()


@pytest.mark.parametrize("name", ["summary.csv", "summary.tex", "roc.svg"])
def test_downloads_come_from_the_page_itself(open_report, run_folder, name):
    page = open_report(run_folder)
    with page.expect_download() as started:
        page.click(f"a[download='{name}']")
    assert started.value.path().read_bytes() == (run_folder / "report" / name).read_bytes()
