"""What `serve` shows to whom, and how it works behind a load balancer or a path prefix."""

import json
import re
import time
from http.client import HTTPConnection

import pytest
import toy
from helpers import refused
from reviewing import browser  # noqa: F401
from serving import serving

KEY = {"Authorization": "Bearer sesame"}
QUESTION = {"texts": ["apple pear"]}
PRIVATE = "apple pear for Zebedee Quux"


@pytest.fixture(scope="module")
def server(model, tmp_path_factory):
    """A server with a key and a prefix. Its history has each change that is given texts."""
    folder = tmp_path_factory.mktemp("access") / "model"
    changed = model.accommodate([PRIVATE, f"{PRIVATE} plum"], ["fruit", "fruit"])
    changed = changed.calibrate(*toy.texts(toy.OLD, 40, seed=7))
    changed.forget(texts=[f"{PRIVATE} plum"]).save(folder)
    with serving(folder, "--root-path", "api/router/", JNOVELTY_API_KEY="sesame") as running:
        yield running


def test_explain_is_refused_by_default(server):
    status, answer, _ = server.request("/detect", QUESTION | {"explain": True}, **KEY)
    assert status == 403
    assert "--explain" in answer["detail"]


def test_no_route_shows_a_training_text(server):
    answers = [server.request("/detect", QUESTION | {"top": 3}, **KEY)]
    routes = server.request("/openapi.json")[1]["paths"].keys() - {"/detect"}
    for route in [*routes, "/", "/docs", "/openapi.json"]:
        answers.append(server.request(route, **KEY))
    assert {status for status, _, _ in answers} == {200}
    shown = json.dumps([body for _, body, _ in answers]).lower()
    assert "zebedee" not in shown
    assert not [text for text in toy.texts(toy.OLD, 40)[0] if text in shown]


@pytest.mark.parametrize("prefix", ["", "/api/router"])
def test_the_key_and_the_metrics_hold_with_and_without_the_prefix(prefix, server):
    before = server.metric("requests_total", status="401")
    assert server.request(f"{prefix}/detect", QUESTION)[0] == 401
    assert server.metric("requests_total", status="401") == before + 1
    assert server.request(f"{prefix}/detect", QUESTION, **KEY)[0] == 200
    assert server.request(f"{prefix}/info", **KEY)[0] == 200
    for route in (
        "/info",
        "/info/",
        "/info%0A",
        "/%69nfo",
        "//info",
        "/api/router/api/router/info",
    ):
        assert server.request(prefix + route)[0] in (401, 404)


@pytest.mark.parametrize("route", ["/health", "/", "/api/router", "/api/router/health"])
def test_a_health_check_may_use_head_or_the_root(route, server):
    connection = HTTPConnection("127.0.0.1", server.port, timeout=60)
    connection.request("HEAD", route)
    assert connection.getresponse().status == 200
    connection.close()
    assert server.request(route)[1]["status"] == "ok"


def test_an_idle_connection_outlasts_uvicorns_five_seconds(server):
    connection = HTTPConnection("127.0.0.1", server.port, timeout=60)
    connection.request("GET", "/health")
    connection.getresponse().read()
    time.sleep(6)
    connection.request("GET", "/health")
    assert connection.getresponse().status == 200
    connection.close()


def test_the_openapi_page_works_behind_a_proxy_that_takes_the_prefix_off(server, browser):  # noqa: F811
    address, strays = f"http://127.0.0.1:{server.port}", []

    def proxy(route):
        url = route.request.url
        if url.startswith(f"{address}/api/router/"):
            headers = route.request.headers | KEY
            route.fulfill(response=route.fetch(url=url.replace("/api/router", ""), headers=headers))
        else:
            strays.append(url)
            route.abort()

    page = browser.new_page()
    page.route("**", proxy)
    page.goto(address + server.request("/")[1]["docs"])
    page.get_by_text("/detect", exact=True).click()
    for button in ("Try it out", "Execute"):
        page.get_by_role("button", name=button).click()
    assert '"nearest"' in page.locator(".live-responses-table .highlight-code").inner_text()
    assert not strays


@pytest.mark.parametrize("prefix", ["https://example.org/router", "/a?b", "/a/../b", "/{a}"])
def test_a_root_path_must_be_a_plain_path(prefix):
    assert re.search("--root-path.*plain path", refused("serve", "--root-path", prefix))
