"""The server gives out the page and the results, to this machine, and nothing else."""

import json
from http.client import HTTPConnection
from urllib.parse import quote, urlsplit

import pytest

from niceeval.model import Evidence
from niceeval.model.events import Message
from niceeval.view import Server, Site
from tests.support.stored import attempt, store_run
from tests.view.browsing import in_thread
from tests.view.writing import store_evidence

PRIVATE = "kept-outside-the-results"
ATTEMPT = "r1/local/e/a1"


@pytest.fixture
def folder(tmp_path):
    result = attempt()
    (tmp_path / "private.json").write_text(json.dumps([{"type": "message", "text": PRIVATE}]))
    evidence = Evidence(events=[Message(text="hello")], artifacts={"note.txt": b"note"})
    return store_evidence(store_run(tmp_path, "r1", [result]), result, evidence)


@pytest.fixture
def get(tmp_path, folder):
    def request(path, host=None, method="GET"):
        connection = HTTPConnection(address, timeout=60)
        connection.putrequest(method, path, skip_host=True)
        if host != "":
            connection.putheader("Host", host or address)
        connection.endheaders()
        with connection.getresponse() as response:
            response.text = response.read().decode()
        connection.close()
        return response

    with in_thread(Server(Site(tmp_path / ".niceeval"))) as url:
        address = urlsplit(url).netloc
        yield request


def test_it_listens_on_loopback_alone(tmp_path):
    with Server(Site(tmp_path)) as server:
        assert server.socket.getsockname()[0] == "127.0.0.1"


def test_a_foreign_host_header_is_refused(get):
    foreign = ["other.test", "other.test:7410", "localhost.other.test", "127.0.0.1.other.test", "x@localhost"]
    for host in (*foreign, ""):
        for path in ("/", f"/data/attempt/{ATTEMPT}"):
            response = get(path, host)
            assert (response.status, "hello" in response.text) == (403, False), host
    for host in ("localhost", "LOCALHOST:8000", "127.0.0.1:1", "[::1]:7410"):
        assert "hello" in get(f"/data/attempt/{ATTEMPT}", host).text


def test_other_sites_can_neither_frame_nor_read_it(get):
    for path in ("/", "/data/index"):
        headers = get(path).headers
        assert "frame-ancestors 'none'" in headers["Content-Security-Policy"]
        assert "default-src 'none'" in headers["Content-Security-Policy"]
        assert headers["Cross-Origin-Resource-Policy"] == "same-origin"
        assert headers["X-Content-Type-Options"] == "nosniff"
        assert "Access-Control-Allow-Origin" not in headers


def test_no_document_can_be_written(get):
    assert [get("/data/index", method=each).status for each in ("POST", "PUT", "DELETE")] == [400, 501, 501]


def test_a_crash_is_answered_and_the_server_goes_on(get, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(Site, "document", lambda *_: 1 / 0)
        response = get("/data/index")
    assert response.status == 500 and "fault in niceeval" in json.loads(response.text)["unavailable"]
    assert get("/data/index").status == 200


def test_a_path_is_never_a_file(get, tmp_path):
    for path in ("/../private.json", "/private.json", "/r1/run.json", "/.niceeval/r1/run.json"):
        assert get(path).status == 404
    private = str(tmp_path / "private.json")
    names = [
        "../private.json",
        private,
        "run/..",
        "sources/../..",
        "attempt/r1/../../private.json",
        f"artifact/r1/{quote('../../../../../../private.json', safe='')}/local/e/a1",
        f"artifact/r1/{quote(private, safe='')}/local/e/a1",
        "compare/r1/-1/r1/²",
        "run/r1\0",
    ]
    for name in names:
        for path in (quote(name), quote(name, safe="")):
            assert [*json.loads(get(f"/data/{path}").text)] == ["unavailable"], name


@pytest.mark.parametrize("name", ["events.json", "agent-setup.json", "classification.json", "artifacts/x"])
def test_a_link_out_of_the_results_is_not_followed(get, tmp_path, folder, name):
    (folder / name).unlink(missing_ok=True)
    (folder / name).symlink_to(tmp_path / "private.json")
    text = get(f"/data/attempt/{ATTEMPT}").text
    assert PRIVATE not in text and str(tmp_path) not in text
    assert [file["name"] for file in json.loads(text)["artifacts"]] == ["note.txt"]
    assert "unavailable" in json.loads(get("/data/artifact/r1/x/local/e/a1").text)
    assert ("leads out of the results folder" in text) == name.endswith(".json")


def test_a_linked_run_source_or_log_is_not_followed(get, tmp_path):
    results = tmp_path / ".niceeval"
    (results / "r2").symlink_to(store_run(tmp_path / "elsewhere", "r2", [attempt(PRIVATE)]))
    (tmp_path / "files.json").write_text(json.dumps({"a.py": PRIVATE}))
    (results / "r1/sources.json").symlink_to(tmp_path / "files.json")
    (results / "r1/_adapters").mkdir()
    (results / "r1/_adapters/a.log").symlink_to(tmp_path / "files.json")
    for name in ("index", "run/r2", "sources/r1", "adapters/r1"):
        text = get(f"/data/{name}").text
        assert PRIVATE not in text and "leads out of" in text
    assert all(PRIVATE.encode() not in document for _, document in Site(results).documents())
