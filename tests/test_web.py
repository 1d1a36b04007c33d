"""`whosthat serve`, through HTTP and in Chromium."""

import base64
import json
import shutil
from http.client import HTTPConnection

import numpy as np
import pytest
from forms import black_on_transparent
from playwright.sync_api import expect, sync_playwright
from support.servers import free_port, serving
from support.sprites import picture

from whosthat.identify import Identifier
from whosthat.web.app import UPLOAD_LIMIT
from whosthat.web.state import AppState, Quiz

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
    if not (chromium := shutil.which("chromium")):
        pytest.skip("needs `chromium` on PATH")
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=chromium).new_page()
        expect.set_options(timeout=60_000)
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


def test_the_quiz_reveals_and_keeps_score(address, page):
    page.goto(f"{address}/#quiz")
    page.get_by_label("Noise").select_option("moderate")
    for rounds, knows in enumerate((True, False), start=1):
        question = page.locator(".question").get_attribute("src")
        label = json.loads(ask(address, f"/{question}/reveal")[1])["label"]
        page.get_by_label("Your answer").fill(label.upper() if knows else "<b>")
        page.keyboard.press("Enter")
        expect(page.locator("#quiz-tab .verdict")).to_have_text(f"It's {label}!")
        expect(page.locator(".score")).to_contain_text("You 1, the model")
        expect(page.locator(".score")).to_contain_text(f"of {rounds}")
        page.get_by_role("button", name="Next").click()


def test_lookalikes_are_offered_once_there_are_vectors(probed, page):
    with serving_page(probed) as (address, _):
        page.goto(address)
        page.get_by_role("link", name="Look-alike").click()
        expect(page.locator("#lookalike-tab")).to_be_visible()
        page.locator("#lookalike-tab input").set_input_files(sorted((probed / "cat").iterdir()))
        page.get_by_role("button", name="Compare").click()
        expect(page.locator("#lookalike-tab li")).to_have_count(5)
