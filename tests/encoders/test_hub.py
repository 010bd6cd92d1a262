"""Downloads from a mock hub on the loopback address: what is sent, the pins, and the faults."""

import hashlib
import json
import re
import shutil
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import huggingface_hub.constants
import pytest
import toy
from helpers import python, refused, reported, run
from tokenizers import Tokenizer

from jnovelty import InputError, JnoveltyWarning
from jnovelty.core.config import load_config, presets
from jnovelty.encoders import hub
from jnovelty.encoders.pretrained import load_encoder

MAIN = "a" * 40
FILE = re.compile(r"/[^/]+/[^/]+/resolve/(?P<revision>[^/]+)/(?P<name>.+)")


class Handler(BaseHTTPRequestHandler):
    def do_HEAD(self):
        self.server.requests.append((self.path, self.headers["User-Agent"]))
        if self.server.stalled:
            self.server.ended.wait(30)
            return b""
        asked = FILE.fullmatch(self.path)
        revision, content = MAIN, b""
        status, code = self.server.refusal or (404, "EntryNotFound")
        if asked and asked["revision"] != "main":
            revision = asked["revision"]
        if asked and not self.server.refusal and (self.server.folder / asked["name"]).is_file():
            status, code = 200, ""
            content = (self.server.folder / asked["name"]).read_bytes()
        self.send_response(status)
        self.send_header("X-Repo-Commit", revision)
        self.send_header("ETag", hashlib.sha256(content).hexdigest())
        self.send_header("X-Error-Code", code)
        self.send_header("Content-Length", len(content))
        self.end_headers()
        return content

    def do_GET(self):
        self.wfile.write(self.do_HEAD())

    do_POST = do_GET

    def log_message(self, *_):
        pass


class MockHub(ThreadingHTTPServer):
    """It serves one folder under any name and revision, and records the requests."""

    def __init__(self, folder):
        super().__init__(("127.0.0.1", 0), Handler)
        self.folder = folder
        self.address = f"http://127.0.0.1:{self.server_port}"
        self.requests = []  # each one's path and user agent
        self.refusal = None  # a status and an error code, for every request
        self.stalled = False
        self.ended = threading.Event()

    def revisions(self):
        return {FILE.fullmatch(path)["revision"] for path, _ in self.requests}


@pytest.fixture
def mock_hub(checkpoint, monkeypatch):
    with MockHub(shutil.copytree(checkpoint, Path("served").resolve())) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        template = server.address + "/{repo_id}/resolve/{revision}/{filename}"
        for name, value in {
            "ENDPOINT": server.address,
            "HUGGINGFACE_CO_URL_TEMPLATE": template,
            "HF_HUB_CACHE": str(Path("hub").resolve()),
            "HF_HUB_OFFLINE": False,
            "HF_HUB_DISABLE_IMPLICIT_TOKEN": True,
        }.items():
            monkeypatch.setattr(huggingface_hub.constants, name, value)
        monkeypatch.setattr(hub, "TIMEOUT", 0.5)
        yield server
        server.ended.set()
        server.shutdown()


def test_a_cached_encoder_needs_no_network_and_a_stalled_hub_is_an_error(mock_hub):
    assert load_encoder("team/toy", None, None).revision == MAIN
    assert mock_hub.requests
    mock_hub.stalled, mock_hub.requests = True, []
    assert load_encoder("team/toy", None, None).shape.width == 32
    assert not mock_hub.requests
    shutil.rmtree("hub/models--team--toy/.no_exist")  # as another program may have cached it
    with pytest.warns(JnoveltyWarning, match="cannot be reached"):
        load_encoder("team/toy", None, None)
    with pytest.raises(InputError, match="could not be fetched"):
        load_encoder("team/other", None, None)
    assert len(mock_hub.requests) == 2
    mock_hub.stalled, mock_hub.refusal = False, (401, "GatedRepo")
    with pytest.raises(InputError, match=r"is gated.*hf auth login"):
        load_encoder("team/other", None, None)


@pytest.mark.parametrize(("status", "words"), [(429, "too many requests"), (503, "hub failed")])
def test_a_busy_hub_is_not_taken_for_a_wrong_name(status, words, mock_hub, files):
    mock_hub.refusal = status, ""
    message = refused("train", "old.csv", "--encoder", "team/toy")
    assert words in message
    assert "Check the name" not in message


DOWNLOADING = """
import huggingface_hub.constants  # as in a program that has used the client before
import sys
from jnovelty.encoders.pretrained import load_encoder

for source in ("served", "team/toy"):
    load_encoder(source, None, None)
assert "transformers" in sys.modules
"""


def test_the_hub_gets_nothing_but_the_download(mock_hub):
    # With only a vocab.txt, transformers makes the tokenizer.
    tokenizer = mock_hub.folder / "tokenizer.json"
    vocabulary = Tokenizer.from_file(str(tokenizer)).get_vocab()
    (mock_hub.folder / "vocab.txt").write_text("\n".join(sorted(vocabulary, key=vocabulary.get)))
    tokenizer.unlink()
    opt_outs = ["HF_HUB_DISABLE_TELEMETRY", "DISABLE_TELEMETRY", "DO_NOT_TRACK", "HF_HUB_OFFLINE"]
    environment = dict.fromkeys(opt_outs, "") | {
        "HF_ENDPOINT": mock_hub.address,
        "HF_HOME": str(Path("home").resolve()),
        "HF_HUB_CACHE": str(Path("hub").resolve()),
        "HF_TOKEN": "",
    }
    python("-c", DOWNLOADING, **environment)
    assert mock_hub.requests
    for path, user_agent in mock_hub.requests:
        assert path.startswith("/team/toy/resolve/")
        assert re.fullmatch(r"unknown/None; hf_hub/[\w.]+; python/[\w.]+", user_agent)


@pytest.mark.parametrize("preset", presets())
def test_a_preset_names_each_hub_model_at_a_commit(preset):
    config = load_config(preset)
    for source in (config.encoder, config.shifts.filler, config.shifts.judge):
        assert re.fullmatch(r"[^@]+@[0-9a-f]{40}", source)


def test_a_pin_is_fetched_once_and_is_not_passed_on_to_another_name(mock_hub, files):
    Path("my.yaml").write_text(json.dumps(toy.QUICK))
    train = "train", "old.csv", "--config", "my.yaml", "--overwrite"
    run(*train)
    encoder = reported("info")["encoder"]
    assert encoder["name"] == "sentence-transformers/all-MiniLM-L6-v2"
    assert mock_hub.revisions() == {encoder["revision"]} != {MAIN}
    mock_hub.requests = []
    run(*train)
    assert not mock_hub.requests
    run(*train, "--encoder", "team/toy")
    assert mock_hub.revisions() == {"main", MAIN}


def test_a_pin_uses_the_copy_that_was_cached_as_the_main_branch(mock_hub):
    load_encoder("team/toy", None, None)
    mock_hub.requests = []
    assert load_encoder(f"team/toy@{MAIN}", None, None).revision == MAIN
    assert not mock_hub.requests
