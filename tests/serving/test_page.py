"""The page, in headless Chromium. With ZOO_SCREENSHOTS set to a folder, each test leaves its pictures there."""

import csv
import os
import shutil
from contextlib import contextmanager
from pathlib import Path

import keras
import pytest
from conftest import ROOT, need
from playwright.sync_api import expect, sync_playwright
from servers import house_run, serving

import zoo

PHONE, DESK = {"width": 360, "height": 720}, {"width": 1100, "height": 800}
SEVEN, ONE = [(0.25, 0.25), (0.7, 0.25), (0.45, 0.8)], [(0.55, 0.2), (0.48, 0.8)]
expect.set_options(timeout=30_000)


@pytest.fixture(scope="module")
def browser():
    need(path := shutil.which("chromium") or shutil.which("google-chrome"), "needs Chromium on the PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path)


@pytest.fixture
def opened(browser, request):
    """A model's page. It must ask no other server, raise no error, and fit both a phone and a desk."""

    @contextmanager
    def open_page(model, **environment):
        with serving(model, **environment) as server, browser.new_context(viewport=PHONE, has_touch=True) as context:
            page, urls, errors = context.new_page(), [], []
            page.on("request", lambda each: urls.append(each.url))
            page.on("pageerror", lambda error: errors.append(error))
            page.on("console", lambda message: "Security Policy" in message.text and errors.append(message.text))
            page.goto(server.url)
            page.server = server
            yield page
            for name, size in (("phone", PHONE), ("desk", DESK)):
                page.set_viewport_size(size)
                assert page.evaluate("document.documentElement.scrollWidth") <= size["width"]
                if folder := os.environ.get("ZOO_SCREENSHOTS"):
                    page.screenshot(path=Path(folder, f"{request.node.name}-{name}.png"), full_page=True)
            assert not errors and all(url.startswith((server.url, "blob:", "data:")) for url in urls)
            assert page.locator("main b, main i").count() == 0

    return open_page


def hand_over(page, event, *paths, target="body"):
    """Drop or paste files."""
    script = """(target, [event, files]) => {
        const data = new DataTransfer(), options = {bubbles: true, dataTransfer: data, clipboardData: data};
        for (const [name, bytes] of files) data.items.add(new File([new Uint8Array(bytes)], name));
        target.dispatchEvent(new (event === "drop" ? DragEvent : ClipboardEvent)(event, options));
    }"""
    page.locator(".drop").first.wait_for()
    page.locator(target).last.evaluate(script, [event, [(path.name, list(path.read_bytes())) for path in paths]])


def on_pad(page, points, pad=0):
    page.locator("canvas").nth(pad).scroll_into_view_if_needed()
    box = page.locator("canvas").nth(pad).bounding_box()
    return [{"x": box["x"] + x * box["width"], "y": box["y"] + y * box["height"]} for x, y in points]


def draw(page, points, pad=0):
    first, *others = on_pad(page, points, pad)
    page.mouse.move(**first)
    page.mouse.down()
    for point in others:
        page.mouse.move(**point, steps=5)
    page.mouse.up()


def test_photos_are_dropped_pasted_or_chosen_by_keyboard(opened, photo_run):
    run, folder = photo_run
    Path("<i>cut.png").write_bytes((folder / "青/0.png").read_bytes()[:200])
    with opened(run.path) as page:
        hand_over(page, "drop", Path("<i>cut.png"), folder / "<b>green/0.png")
        expect(page.get_by_role("alert")).to_contain_text("Cannot read <i>cut.png")
        expect(page.locator("h2")).to_have_text(["<b>green"])
        chance = zoo.Predictor(run.path).predict(folder / "<b>green/0.png").max()
        expect(page.locator(".figure").first).to_have_text(f"{chance:.1%}")
        widths = [page.locator(part).first.bounding_box()["width"] for part in (".bar", ".track")]
        assert widths[0] / widths[1] == pytest.approx(chance, abs=0.02)
        assert page.get_by_alt_text("Heat map").evaluate("image => image.naturalWidth") == run.card.input.shape[1]
        hand_over(page, "paste", folder / "青/0.png")
        with page.expect_file_chooser() as chooser:
            page.keyboard.press("Tab")
            page.keyboard.press("Enter")
        chooser.value.set_files(folder / "=1+1/0.png")
        expect(page.locator("h2")).to_have_text(["=1+1", "青", "<b>green"])


def test_a_digit_is_drawn_with_a_mouse_or_a_finger(opened):
    with opened("mnist_fast") as page:
        draw(page, ONE)
        expect(page.locator("h2")).to_have_text("1")
        page.get_by_role("button", name="Clear").click()
        expect(page.locator("h2")).to_have_count(0)
        screen, points = page.context.new_cdp_session(page), on_pad(page, SEVEN)
        for kind, touched in zip(["Start", "Move", "Move", "End"], [*([each] for each in points), []], strict=True):
            screen.send("Input.dispatchTouchEvent", {"type": f"touch{kind}", "touchPoints": touched})
        expect(page.locator("h2")).to_have_text("7")
        expect(page.get_by_alt_text("Heat map")).to_be_visible()


def test_a_model_with_no_heat_map_still_answers(opened, photo_run):
    layers = [keras.layers.Conv2D(4, 8), keras.layers.Flatten(), keras.layers.Dense(2, "softmax")]
    with opened(zoo.save(keras.Sequential([keras.Input((8, 8, 3)), *layers]), "run").path) as page:
        assert page.server.refusal((photo_run[1] / "青/0.png").read_bytes(), "explain=1").startswith("422")
        hand_over(page, "drop", photo_run[1] / "青/0.png")
        expect(page.locator(".bars li")).to_have_count(2)


def test_a_pair_model_takes_two_pictures(opened):
    with opened("mnist_siamese") as page:
        draw(page, SEVEN)
        expect(page.get_by_text("when both pictures are there")).to_be_visible()
        draw(page, ONE, pad=1)
        expect(page.locator("h2")).to_have_text("different")
        page.locator("canvas").first.screenshot(path="seven.png")
        hand_over(page, "drop", Path("seven.png"), target=".drop")
        expect(page.locator("h2")).to_have_text("same")


def test_a_table_has_a_form_and_answers_a_file(opened, tmp_path):
    run, file = house_run(tmp_path)
    with opened(run) as page:
        page.get_by_label("built").fill("soon")
        page.keyboard.press("Enter")
        expect(page.get_by_role("alert")).to_contain_text('column "built": "soon" is not a date')
        row = {"<b>town": "Bern", "area": 150, "=garden": None, "built": "2001-02-13"}
        page.get_by_label("<b>town").focus()
        for typed in ("B", "150", "", "2001-02-13"):
            page.keyboard.press("Delete")
            page.keyboard.type(typed)
            page.keyboard.press("Tab")
        page.keyboard.press("Enter")
        expect(page.locator("h2")).to_have_text(f"price: {zoo.Predictor(run).predict(row).item():.4g}")
        expect(page.locator(".reasons li > span:first-child").first).to_have_text("area")
        hand_over(page, "drop", file)
        expect(page.locator("h2")).to_have_text("houses.csv: 300 rows")
        with page.expect_download() as download:
            page.get_by_role("button", name="Download").click()
        rows = list(csv.DictReader(download.value.path().read_text().splitlines()))
        assert [float(each["prediction"]) for each in rows] == pytest.approx(zoo.Predictor(run).predict(file)[:, 0])
        assert {"low", "high", "unfamiliar", "area", "'=garden"} <= rows[0].keys()
        page.get_by_role("button", name="Why, row h2", exact=True).click()
        expect(page.locator(".reasons li")).to_have_count(4)


def test_the_page_asks_for_the_token_and_says_when_the_server_is_gone(opened):
    with opened(ROOT / "tests/format_2", ZOO_TOKEN="secret") as page:
        for token in ("wrong", "secret"):
            page.get_by_label("token").fill(token)
            page.keyboard.press("Enter")
            expect(page.get_by_text("That is not the token.")).to_be_visible(visible=token == "wrong")
        page.get_by_role("button", name="Predict").click()
        expect(page.locator(".bars li")).to_have_count(len(zoo.Predictor(ROOT / "tests/format_2").classes))
        page.server.process.terminate()
        page.server.process.wait()
        page.get_by_role("button", name="Predict").click()
        expect(page.get_by_role("alert")).to_contain_text("The server does not answer")
