"""Downloads, against a mock hub on the loopback interface."""

import hashlib
import json
import threading
from dataclasses import replace
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

import pytest
from huggingface_hub import constants, hf_hub_download
from huggingface_hub.utils import _http

from deixis.engine import hub
from deixis.engine.errors import ModelError
from deixis.engine.hub_cache import compute_fingerprint
from deixis.engine.progress import silent

NAME = "someone/model"
OLD_COMMIT = "a" * 40
NEW_COMMIT = "b" * 40
WEIGHTS = bytes(range(256)) * 1000
FILES = {"config.json": b'{"layers": 1}', "tokenizer.json": b"{}", "model.safetensors": WEIGHTS, "run.py": b"pass"}
MODEL = hub.Pretrained(NAME, "does things", ("config.json", "model.safetensors"), revision=OLD_COMMIT)


class HubHandler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.request_count += 1
        status, headers, body = self.make_response()
        self.send_response(status)
        for name, value in {**headers, "Content-Length": len(body)}.items():
            self.send_header(name, str(value))
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(body)

    def do_HEAD(self):
        self.do_GET()

    def make_response(self):
        server = self.server
        if server.failures:
            status, error_code = server.failures.pop()
            return status, {"X-Error-Code": error_code}, b""
        if self.path.startswith("/api/models/"):
            siblings = [{"rfilename": name} for name in sorted(server.commits[server.main])]
            return 200, {}, json.dumps({"sha": server.main, "siblings": siblings}).encode()
        *_, revision, file_name = self.path.split("/")
        commit = server.main if revision == "main" else revision
        if commit not in server.commits:
            return 404, {"X-Error-Code": "RevisionNotFound"}, b""
        if file_name not in server.commits[commit]:
            return 404, {"X-Error-Code": "EntryNotFound"}, b""
        body = server.commits[commit][file_name]
        return 200, {"ETag": f'"{hashlib.sha256(body).hexdigest()}"', "X-Repo-Commit": commit}, body

    def log_message(self, *_):
        pass


@pytest.fixture
def server(tmp_path, monkeypatch):
    with ThreadingHTTPServer(("127.0.0.1", 0), HubHandler) as server:
        server.request_count = 0
        server.failures = []
        server.commits = {OLD_COMMIT: dict(FILES)}
        server.main = OLD_COMMIT
        server.retry_delays = []
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        endpoint = f"http://127.0.0.1:{server.server_port}"
        monkeypatch.setattr(constants, "ENDPOINT", endpoint)
        monkeypatch.setattr(
            constants, "HUGGINGFACE_CO_URL_TEMPLATE", endpoint + "/{repo_id}/resolve/{revision}/{filename}"
        )
        monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "hub"))
        monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
        monkeypatch.setattr(constants, "HF_HUB_ETAG_TIMEOUT", 10)
        monkeypatch.setattr(constants, "HF_HUB_DISABLE_IMPLICIT_TOKEN", True)
        monkeypatch.setattr(constants, "HF_HUB_DISABLE_TELEMETRY", True)
        monkeypatch.setattr(_http, "time", SimpleNamespace(**{**vars(_http.time), "sleep": server.retry_delays.append}))
        monkeypatch.setattr(hub, "_fallback_snapshots", {})
        monkeypatch.chdir(tmp_path)
        yield server
        server.shutdown()


def disconnect(server):
    server.shutdown()
    server.server_close()


def fetch_named_model(progress=silent):
    return hub.whole_model(NAME, "does things", progress)


FETCHERS = pytest.mark.parametrize("fetch", [MODEL.fetch, fetch_named_model], ids=["pinned", "named"])


@FETCHERS
def test_a_download_reports_its_progress_and_happens_once(server, fetch):
    server.commits[OLD_COMMIT]["model.safetensors"] = bytes(25_000_000)
    steps = []
    snapshot = fetch(steps.append)
    megabytes = [step.done for step in steps if step.label == f"Downloading {NAME} (MB)" and step.total == 25]
    assert len(megabytes) > 1
    assert megabytes[-1] == 25
    assert not (snapshot / "run.py").exists()
    server.request_count = 0
    steps.clear()
    assert fetch(steps.append) == snapshot
    assert (server.request_count, steps) == (0, [])


def test_the_pinned_revision_is_downloaded_whatever_the_main_branch_has(server):
    server.commits[NEW_COMMIT] = FILES | {"model.safetensors": b"retrained"}
    server.main = NEW_COMMIT
    assert (MODEL.fetch(silent) / "model.safetensors").read_bytes() == WEIGHTS


@FETCHERS
def test_a_newer_config_from_another_client_does_not_hide_a_model_offline(server, fetch):
    snapshot = fetch(silent)
    server.commits[NEW_COMMIT] = FILES | {"config.json": b'{"layers": 2}'}
    server.main = NEW_COMMIT
    hf_hub_download(NAME, "config.json")
    disconnect(server)
    assert fetch(silent) == snapshot


def test_an_unpinned_copy_is_used_silently_if_it_is_identical_and_otherwise_with_a_note(server, caplog):
    snapshot = replace(MODEL, revision="").fetch(silent)
    disconnect(server)
    identical = replace(MODEL, revision=NEW_COMMIT, fingerprint=compute_fingerprint(snapshot, MODEL.files))
    assert identical.fetch(silent) == snapshot
    assert not caplog.messages
    assert replace(identical, fingerprint="other").fetch(silent) == snapshot
    assert "Results may differ" in caplog.text


def test_a_mirror_without_the_pinned_commit_serves_identical_files_from_its_main_branch(server, tmp_path, monkeypatch):
    model = replace(MODEL, fingerprint=compute_fingerprint(MODEL.fetch(silent), MODEL.files))
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "empty"))
    server.commits = {NEW_COMMIT: FILES}
    server.main = NEW_COMMIT
    assert model.fetch(silent).name == NEW_COMMIT
    assert model.local()


@FETCHERS
@pytest.mark.parametrize(
    ("file_name", "content"),
    [("model.safetensors", WEIGHTS[:1000]), ("model.safetensors", bytes(len(WEIGHTS))), ("config.json", b"")],
    ids=["truncated", "zeroed", "empty"],
)
def test_a_damaged_blob_is_downloaded_again(server, fetch, file_name, content):
    (fetch(silent) / file_name).write_bytes(content)
    assert (fetch(silent) / file_name).read_bytes() == FILES[file_name]


def test_a_damaged_blob_is_reported_as_such_offline(server):
    (MODEL.fetch(silent) / "model.safetensors").write_bytes(b"short")
    disconnect(server)
    assert MODEL.local() is None
    with pytest.raises(ModelError, match="is damaged and could not be downloaded"):
        MODEL.fetch(silent)


def test_a_timeout_of_decades_does_not_overflow(server, monkeypatch):
    monkeypatch.setattr(constants, "HF_HUB_ETAG_TIMEOUT", 1_500_000_000)
    assert (MODEL.fetch(silent) / "model.safetensors").read_bytes() == WEIGHTS


def test_an_edited_config_is_kept(server):
    (fetch_named_model() / "config.json").write_text('{"layers": 3}')
    assert (fetch_named_model() / "config.json").read_text() == '{"layers": 3}'


@FETCHERS
@pytest.mark.parametrize("status", [429, 503])
def test_a_busy_hub_is_retried_quietly(server, fetch, status, capfd):
    server.failures = [(status, "")] * 4
    assert (fetch(silent) / "model.safetensors").read_bytes() == WEIGHTS
    assert capfd.readouterr().err == ""


@FETCHERS
@pytest.mark.parametrize(
    ("status", "error_code", "message"),
    [
        (429, "", "too many requests"),
        (503, "", "the hub is unavailable"),
        (401, "GatedRepo", "it is gated"),
        (403, "GatedRepo", "it is gated"),
        (401, "RepoNotFound", "no such model"),
        (404, "RepoNotFound", "no such model"),
    ],
)
def test_each_refusal_has_its_own_message(server, fetch, status, error_code, message):
    server.failures = [(status, error_code)] * 100
    with pytest.raises(ModelError, match=message):
        fetch(silent)


@FETCHERS
def test_an_unreachable_hub_is_one_message_without_retries(server, fetch):
    disconnect(server)
    with pytest.raises(ModelError, match=f"{NAME}, is not on this computer .* check the connection"):
        fetch(silent)
    assert not server.retry_delays


@FETCHERS
def test_offline_mode_is_named(server, fetch, monkeypatch):
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    with pytest.raises(ModelError, match="HF_HUB_OFFLINE"):
        fetch(silent)
    assert server.request_count == 0


@pytest.mark.parametrize(
    "cached_names",
    [["config.json"], ["config.json", "tokenizer.json", "model.safetensors.index.json", "model-1.safetensors"]],
)
def test_a_partly_cached_model_is_completed(server, cached_names):
    index = json.dumps({"weight_map": {"a": "model-1.safetensors", "b": "model-2.safetensors"}}).encode()
    shards = {"model.safetensors.index.json": index, "model-1.safetensors": b"1", "model-2.safetensors": b"2"}
    server.commits[OLD_COMMIT] = {"config.json": b"{}", "tokenizer.json": b"[]", **shards}
    for file_name in cached_names:
        hf_hub_download(NAME, file_name)
    assert [path.read_bytes() for path in hub.weight_files(fetch_named_model())] == [b"1", b"2"]


@pytest.mark.parametrize("name", ["runs/tuned", "mine/tuned", "./a/b", "/a/b", "~/a", "a/b/c"])
def test_a_mistyped_path_is_not_sent_to_the_hub(server, tmp_path, name):
    (tmp_path / "mine").mkdir()
    with pytest.raises(ModelError, match="no model directory"):
        hub.whole_model(name, "does things", silent)
    with pytest.raises(ModelError, match="no model directory"):
        hub.text_model(name, silent)
    assert server.request_count == 0
