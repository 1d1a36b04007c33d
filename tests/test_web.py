"""`whosthat serve`, through HTTP and in Chromium."""

import base64
import io
import json
import re
from http.client import HTTPConnection

import numpy as np
import pytest
from forms import black_on_transparent
from PIL import Image
from playwright.sync_api import expect
from support.servers import Network, browser_page, free_port, serving
from support.sprites import picture

from whosthat.identify import Identifier
from whosthat.web.app import UPLOAD_LIMIT
from whosthat.web.quiz import Quiz
from whosthat.web.state import AppState

SHADOW = black_on_transparent(picture(4, 0).getchannel("A"), np.random.default_rng(0))
SEND = """([kind, text]) => {
    const transfer = new DataTransfer();
    const bytes = Uint8Array.from(atob(text), (c) => c.charCodeAt(0));
    transfer.items.add(new File([bytes], "<b>.png", { type: "image/png" }));
    dispatchEvent(kind === "paste" ? new ClipboardEvent(kind, { clipboardData: transfer })
                                   : new DragEvent(kind, { dataTransfer: transfer }));
}"""


def serving_page(project):
    port = free_port()
    return serving(project, port, "whosthat", "serve", "--port", str(port))


@pytest.fixture(scope="module")
def address(finished):
    with serving_page(finished) as (address, _):
        yield address


@pytest.fixture
def page():
    with browser_page() as page:
        requests, errors = [], []
        page.on("request", lambda request: requests.append(request.url.removeprefix("blob:")))
        page.on("pageerror", lambda error: errors.append(error))
        yield page
        assert not errors
        assert all(url.startswith(("http://127.0.0.1:", "data:")) for url in requests)


def ask(address, path, body=None, **headers):
    connection = HTTPConnection(address.removeprefix("http://"), timeout=30)
    connection.request("GET" if body is None else "POST", path, body, headers)
    response = connection.getresponse()
    return response.status, response.read()


def test_the_endpoint_answers_a_body_or_a_form_and_names_a_bad_file(address, finished, tmp_path):
    status, body = ask(address, "/api/identify", SHADOW)
    assert (status, json.loads(body)["guesses"][0]["label"]) == (200, "Charmander")
    (tmp_path / "a.png").write_bytes(SHADOW)
    curl = "curl", "-s", "--noproxy", "*", "-F", f"image=@{tmp_path}/a.png"
    assert json.loads(finished.run(*curl, f"{address}/api/identify")) == json.loads(body)
    assert ask(address, "/api/identify", b"") == (422, b'{"error":"the file is empty"}')


def test_too_large_an_upload_is_refused_before_it_is_sent(address):
    assert ask(address, "/api/identify", b"", **{"Content-Length": str(UPLOAD_LIMIT + 1)})[0] == 413


def test_only_its_own_assets_are_served_and_only_under_its_own_name(address):
    for path in (
        "/params.yaml",
        "/../app.py",
        "/%2e%2e/app.py",
        "/api/artwork/99",
        "/api/quiz/x/1",
    ):
        assert ask(address, path)[0] == 404
    assert ask(address, "/", Host="elsewhere.invalid")[0] == 400
    assert ask(address, "/", Host="localhost:1")[0] == 200


def test_the_quiz_takes_names_however_they_are_typed(finished, monkeypatch):
    monkeypatch.chdir(finished.root)
    state, model = AppState(None), Identifier().models["silhouette"]
    typings = {"Mr. Mime": ["mr mime", " MRMIME "], "Nidoran♀": ["nidoran", "Nidoran female"]}
    for label, typed in (typings | {"Farfetch’d": ["farfetch'd"], "Flabébé": ["flabebe"]}).items():
        model.card["labels"][0] = label
        quiz = Quiz(model, state.artwork, state.quiz.tiers)
        quiz.species = [(label, 1)]
        assert all(quiz.reveal(1, "clean", name)["right"] for name in typed)
        assert not any(quiz.reveal(1, "clean", name)["right"] for name in ("", "nidoran m", "mime"))
    assert not np.array_equal(quiz.picture(1, "clean"), quiz.picture(1, "hard"))


@pytest.mark.parametrize("way", ["upload", "paste", "drop"])
def test_a_transparent_png_is_identified_in_the_browser(address, page, way):
    page.set_viewport_size({"width": 360, "height": 700})
    page.goto(address)
    tab = page.locator("#identify-tab")
    expect(tab).to_be_visible()
    if way == "upload":
        tab.locator("input").set_input_files({"name": "a", "mimeType": "", "buffer": SHADOW})
    else:
        page.evaluate(SEND, [way, base64.b64encode(SHADOW).decode()])
    page.get_by_role("button", name="Predict").click()
    expect(tab.locator("li").first).to_contain_text("Charmander")
    expect(tab.locator(".seen img")).to_have_js_property("naturalWidth", 48)
    expect(tab.locator("li img").first).to_have_js_property("naturalWidth", 192)
    expect(page.get_by_role("link", name="Look-alike")).to_be_hidden()
    assert page.evaluate("document.documentElement.scrollWidth") <= 360


def test_the_quiz_forgives_a_slip_but_no_other_name_and_outlasts_a_restart(finished, monkeypatch):
    monkeypatch.chdir(finished.root)
    quiz, restarted = AppState(None).quiz, AppState(None).quiz
    right = {"gyrados": "Gyarados", "ninetails": "Ninetales", "onyx": "Onix", "mew two": "Mewtwo"}
    wrong = {"mew two": "Mew", "nidorina": "Nidorino", "latis": "Latias", "kabuto": "Kabutops"}
    assert all(quiz.is_right(*pair) for pair in right.items())
    assert not any(quiz.is_right(*pair) for pair in wrong.items())
    assert np.array_equal(quiz.picture(7, "hard"), restarted.picture(7, "hard"))


def test_a_round_of_a_quiz_with_other_species_is_refused(address):
    assert ask(address, "/api/quiz/clean/1/reveal?species=other")[0] == 409


def saved(image, kind, name):
    image.save(file := io.BytesIO(), kind)
    return {"name": name, "mimeType": "", "buffer": file.getvalue()}


def on_phone(page, address):
    page.set_viewport_size({"width": 360, "height": 640})
    page.goto(address)


def drop(page, *files, items=()):
    """As the desktop does, so that a folder arrives as one."""
    data = {"items": items, "files": list(map(str, files)), "dragOperationsMask": 1}
    session = page.context.new_cdp_session(page)
    for kind in ("dragEnter", "dragOver", "drop"):
        session.send("Input.dispatchDragEvent", {"type": kind, "x": 150, "y": 200, "data": data})


@pytest.mark.parametrize("kind", ["TIFF", "HEIF"])
def test_any_format_has_a_preview_and_the_figure_is_marked_on_it(address, page, kind):
    from pillow_heif import register_heif_opener

    register_heif_opener()
    scene, figure = Image.new("RGB", (600, 300), "white"), picture(4, 0).getchannel("A")
    scene.paste("black", (400, 60), figure := figure.crop(figure.getbbox()).resize((120, 150)))
    on_phone(page, address)
    page.locator("#identify-tab input").set_input_files(saved(scene, kind, "x" * 200))
    expect(page.locator(".preview img")).to_have_js_property("naturalWidth", 480)
    page.get_by_role("button", name="Predict").click()
    box, shown = (page.locator(part).bounding_box() for part in (".box", ".preview img"))
    found = [box["x"] - shown["x"], box["y"] - shown["y"], box["width"], box["height"]]
    assert np.multiply(found, 600 / shown["width"]) == pytest.approx([400, 60, 120, 150], abs=6)


def test_what_is_no_single_picture_is_named(address, page, tmp_path):
    on_phone(page, address)
    expect(page.locator("#identify-tab")).to_be_visible()
    notice, names = page.locator("#identify-tab .notice"), ["x" * 200, "b.png"]
    drop(page, tmp_path)
    expect(notice).to_contain_text(f"{tmp_path.name} is a folder")
    drop(page, items=[{"mimeType": "text/uri-list", "data": "http://cat.invalid/a.png"}])
    expect(notice).to_contain_text("an address")
    for name in names:
        (tmp_path / name).write_text("no picture")
    drop(page, *(tmp_path / name for name in names))
    expect(notice).to_contain_text("1 picture at a time")
    expect(page.locator(".preview")).to_have_text(names[0])
    assert page.evaluate("document.documentElement.scrollWidth") <= 360


def test_a_failed_first_request_is_explained_and_can_be_tried_again(address, page):
    Network(page).fail_next("/api/features")
    page.goto(address)
    expect(page.get_by_role("alert")).to_contain_text("the server does not answer")
    page.get_by_role("button", name="Try again").click()
    expect(page.locator("#identify-tab")).to_be_visible()


def expect_state(page, state):
    expect(page.locator("#quiz-tab")).to_have_attribute("data-state", state)


def test_the_quiz_reveals_on_a_phones_screen_and_keeps_each_tiers_score(address, page):
    rounds = []
    page.on("request", lambda r: "?species=" in r.url and rounds.append(r.url.partition("?")[0]))
    on_phone(page, f"{address}/#quiz")
    page.get_by_label("Noise").select_option("moderate")
    for count, knows in enumerate((True, False), start=1):
        expect_state(page, "asked")
        label = json.loads(ask(address, f"{rounds[-1].removeprefix(address)}/reveal")[1])["label"]
        page.keyboard.type(f" {label.upper()}" if knows else "<b>")  # without a click
        page.keyboard.press("Enter")
        expect(page.locator("#quiz-tab .verdict")).to_have_text(f"It's {label}!")
        page.evaluate("scrollTo(0, 0)")
        for part in (".question", ".outcome", "#quiz-tab button"):
            expect(page.locator(part)).to_be_in_viewport(ratio=0.99)
        expect(page.locator(".score")).to_contain_text(f"of {count}")
        page.get_by_role("button", name="Next").click()
    page.reload()
    expect(page.locator(".score")).to_have_text(re.compile(r"You 1, .* of 2 \(moderate\)"))
    page.get_by_label("Noise").select_option("clean")
    expect(page.locator(".score")).to_contain_text("of 0 (clean)")


def test_a_double_click_counts_once(address, page):
    page.goto(f"{address}/#quiz")
    expect_state(page, "asked")
    page.locator("#quiz-tab button").hover()
    for state in ("over", "asked"):
        for clicks in (1, 2):  # the second lands after the answer has come
            page.mouse.down(click_count=clicks)
            page.mouse.up(click_count=clicks)
            expect_state(page, state)
    expect(page.get_by_label("Your answer")).to_be_focused()
    expect(page.locator(".score")).to_contain_text("of 1")


def test_a_slow_picture_hides_the_last_and_a_failed_reveal_loses_no_round(address, page):
    network = Network(page)
    page.goto(f"{address}/#quiz")
    expect_state(page, "asked")
    network.fail_next("/reveal")
    page.keyboard.press("Enter")
    expect(page.locator("#quiz-tab .verdict")).to_contain_text("does not answer")
    page.keyboard.press("Enter")
    expect_state(page, "over")
    with network.holding_next("/api/quiz/"):
        page.keyboard.press("Enter")
        expect(page.locator(".question")).to_be_hidden()
        page.keyboard.press("Enter")
    expect(page.locator(".question")).to_be_visible()
    expect(page.locator(".score")).to_contain_text("of 1")
    assert (network.count("/api/quiz/"), network.count("/reveal")) == (4, 2)


def test_lookalike_collects_pictures_takes_one_job_and_names_a_bad_file(probed, page):
    with serving_page(probed) as (address, _):
        network = Network(page)
        page.goto(address)
        page.get_by_role("link", name="Look-alike").click()
        expect(tab := page.locator("#lookalike-tab")).to_be_visible()
        for content in (SHADOW, b"no picture", SHADOW):
            page.evaluate(SEND, ["paste", base64.b64encode(content).decode()])
        with network.holding_next("/api/lookalike"):
            page.get_by_role("button", name="Compare").dblclick()
            expect(tab.locator(".working")).to_be_visible()
        expect(tab.locator(".verdict")).to_contain_text("from 2 pictures")
        assert network.count("/api/lookalike") == 1
        expect(tab.locator(".notice")).to_contain_text("Left out <b>.png")
        expect(tab.locator("li")).to_have_count(5)
        page.get_by_role("button", name="Start again").click()
        expect(tab.locator(".preview")).to_have_count(0)
