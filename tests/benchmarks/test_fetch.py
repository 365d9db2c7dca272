import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import pytest

from dabo.benchmarks.data.fetch import FILES
from dabo.benchmarks.suites import read_suites


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.requests.append(self.path)
        body = self.server.files.get(self.path[1:])
        if body is None:
            self.send_error(404)
            return
        self.send_response(200)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body[: self.server.cut])

    def log_message(self, *arguments):
        pass


@pytest.fixture
def mirror(pd1_archive, lcbench_archive, taskset_file, monkeypatch):
    monkeypatch.setenv("no_proxy", "*")
    server = HTTPServer(("127.0.0.1", 0), Handler)
    server.files = {path.name: path.read_bytes() for path in (pd1_archive, lcbench_archive)}
    server.files |= dict.fromkeys(FILES["taskset"], taskset_file.read_bytes())
    server.requests, server.cut = [], None
    server.url = f"http://127.0.0.1:{server.server_port}"
    threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
    yield server
    server.shutdown()
    server.server_close()


def test_each_file_is_downloaded_once_and_can_be_read(command, mirror):
    for _ in range(2):
        command("bench", "fetch", "--mirror", mirror.url)
    assert len(mirror.requests) == 14
    sizes = {suite: len(tables) for suite, tables in read_suites(Path("dabo-data")).items()}
    assert sizes == {"LCBench": 2, "TaskSet": 12, "PD1": 2}


@pytest.mark.parametrize(
    "body, cut, cause",
    [
        (None, None, "404"),
        (b"\x1f\x8b" + bytes(98), 50, "after 50 of 100 bytes"),
        (b"<html>Sign in</html>", None, "not a .gz file"),
    ],
)
def test_a_failed_download_leaves_nothing_and_can_be_retried(command, mirror, body, cut, cause):
    whole = mirror.files["pd1.tar.gz"]
    mirror.files["pd1.tar.gz"], mirror.cut = body, cut
    assert cause in command("bench", "fetch", "pd1", "--mirror", mirror.url, fails=True)
    assert not list(Path("dabo-data/pd1").iterdir())

    mirror.files["pd1.tar.gz"], mirror.cut = whole, None
    command("bench", "fetch", "pd1", "--mirror", mirror.url)
    assert Path("dabo-data/pd1/pd1.tar.gz").read_bytes() == whole


def test_an_unknown_suite_is_refused_before_any_download(command, mirror):
    error = command("bench", "fetch", "pd1", "mnist", "--mirror", mirror.url, fails=True)
    assert "choose from lcbench, pd1, taskset" in error
    assert not mirror.requests
