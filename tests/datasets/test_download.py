import gzip
import hashlib
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pandas as pd
import pytest

from stged.datasets import _download
from stged.datasets._download import Remote, fetch, parse, parse_once

BODY = gzip.compress(b"a,b\n1,2\n3,4\n")
HASH = hashlib.sha256(BODY).hexdigest()


@pytest.fixture
def server(monkeypatch):
    """Serve BODY on the loopback interface: whole, cut off, or not at all, as the folder in the address says."""
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    requests = []

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            requests.append(self.path)
            self.send_response(404 if self.path.startswith("/gone") else 200)
            self.send_header("Content-Length", str(len(BODY)))
            self.end_headers()
            self.wfile.write(BODY[:10] if self.path.startswith("/cut") else BODY)

        def log_message(self, *arguments):
            pass

    with HTTPServer(("127.0.0.1", 0), Handler) as httpd:
        threading.Thread(target=httpd.serve_forever, args=[0.01], daemon=True).start()
        yield f"http://127.0.0.1:{httpd.server_port}", requests
        httpd.shutdown()


def test_downloads_once_into_the_chosen_folder(server, tmp_path, monkeypatch):
    url, requests = server
    remotes = [Remote(f"{url}/table.csv.gz", HASH)]
    monkeypatch.setenv("STGED_CACHE", str(tmp_path / "from/environment"))
    assert fetch(remotes, None) == fetch(remotes, None) == [tmp_path / "from/environment/table.csv.gz"]
    assert len(requests) == 1
    assert fetch(remotes, tmp_path)[0] == tmp_path / "table.csv.gz"
    assert (tmp_path / "table.csv.gz").read_bytes() == BODY


@pytest.mark.parametrize(("folder", "sha256"), [("cut", None), ("gone", None), ("whole", "0" * 64)])
def test_a_failed_download_leaves_nothing_and_says_what_to_do(server, tmp_path, folder, sha256):
    remotes = [Remote(f"{server[0]}/{folder}/{name}", sha256) for name in ("one.gz", "two.gz")]
    with pytest.raises(OSError, match="STGED_CACHE") as error:
        fetch(remotes, tmp_path)
    assert all(text in str(error.value) for text in (remotes[0].url, remotes[1].url, str(tmp_path)))
    assert not list(tmp_path.iterdir())


def test_an_interrupt_leaves_nothing(server, tmp_path, monkeypatch):
    def interrupted(self, chunk_size):
        yield BODY[:10]
        raise KeyboardInterrupt

    monkeypatch.setattr("requests.Response.iter_content", interrupted)
    with pytest.raises(KeyboardInterrupt):
        fetch([Remote(f"{server[0]}/table.csv.gz")], tmp_path)
    assert not list(tmp_path.iterdir())


def test_a_damaged_copy_is_named_and_left_alone(server, tmp_path):
    url, path = f"{server[0]}/table.csv.gz", tmp_path / "table.csv.gz"
    path.write_bytes(BODY[:-9])
    with pytest.raises(ValueError, match=r"table.csv.gz is truncated.*SHA-256"):
        fetch([Remote(url, HASH)], tmp_path)
    with pytest.raises(ValueError, match=r"table.csv.gz is truncated.*Delete it"):
        parse(Remote(url), *fetch([Remote(url)], tmp_path), pd.read_csv)
    assert path.read_bytes() == BODY[:-9]
    assert not server[1]


def test_parses_once_until_the_file_changes(tmp_path):
    path, remote, calls = tmp_path / "table.csv", Remote("unused/table.csv"), []
    path.write_text("a\n1\n")

    def reader(path):
        calls.append(path)
        return pd.read_csv(path)

    first = parse_once(remote, path, reader)
    first["a"] = 7
    assert parse_once(remote, path, reader)["a"].tolist() == [1]
    _download._parsed.cache_clear()  # as in a new process
    assert parse_once(remote, path, reader)["a"].tolist() == [1]
    assert len(calls) == 1
    path.write_text("a\n22\n")
    assert parse_once(remote, path, reader)["a"].tolist() == [22]
    _download._parsed.cache_clear()
    for saved in (tmp_path / "parsed").iterdir():
        saved.write_bytes(b"damaged")
    assert parse_once(remote, path, reader)["a"].tolist() == [22]


def test_a_folder_that_takes_no_parsed_copy_still_works(tmp_path):
    (tmp_path / "parsed").touch()
    (tmp_path / "table.csv").write_text("a\n1\n")
    assert parse_once(Remote("unused/table.csv"), tmp_path / "table.csv", pd.read_csv)["a"].tolist() == [1]
