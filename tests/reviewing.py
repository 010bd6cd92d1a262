"""What the tests of the pages and of the review's server share."""

import json
import os
import shutil
import uuid
from contextlib import contextmanager
from http.client import HTTPConnection
from pathlib import Path
from urllib.parse import urlsplit

import numpy as np
import pytest
import toy
from playwright.sync_api import sync_playwright

from jnovelty.server import hosting
from jnovelty.server.review import app
from jnovelty.server.review.desk import Desk
from jnovelty.store.handle import ModelFolder

TRUTH = dict(zip(*toy.texts(toy.NEW, 20, seed=1), strict=True))
TRUTH |= zip(*toy.texts(toy.OLD, 20, seed=2), strict=True)
POOL = list(TRUTH)


@pytest.fixture(scope="module")
def browser():
    found = next(filter(None, map(shutil.which, ["chromium", "google-chrome"])), None)
    if not (found or os.environ.get("CI")):
        pytest.skip("chromium is not on the PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=found)


def press(page, *keys):
    for key in keys:
        page.keyboard.press(key)


def name(page, text):
    """From the shortcuts, and back to them."""
    press(page, "n")
    page.keyboard.type(text)
    press(page, "Enter", "Escape")


@contextmanager
def served(folder="jnovelty-model", texts=POOL, max_drop=0.02, kept=None):
    """The desk, and its page's address."""
    model = ModelFolder(Path(folder)).open()
    desk = Desk(model, np.array(texts, object), "<i>pool.csv", max_drop, kept)
    with app.serving(desk, hosting.listen()) as address:
        yield desk, address


def request(address, route="", body=None, **headers):
    """The status, the body and the headers. With a body it is a POST."""
    place = urlsplit(address)
    usual = {"Content-Type": "application/json"}
    usual["Authorization"] = f"Bearer {place.query.removeprefix('token=')}"
    connection = HTTPConnection(place.netloc, timeout=60)
    content = json.dumps(body) if isinstance(body, dict) else body
    connection.request("GET" if body is None else "POST", f"/{route}", content, usual | headers)
    with connection.getresponse() as response:
        return response.status, response.read().decode(), response.headers


def call(address, route, **body):
    status, text, _ = request(address, f"api/{route}", body)
    assert status == 200, text
    return json.loads(text)


def change(rows, to, field="label"):
    edit = {"field": field, "rows": list(rows), "to": to}
    return {"id": uuid.uuid4().hex, "view": "questions", "edits": [edit]}
