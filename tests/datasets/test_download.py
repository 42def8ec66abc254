import hashlib
import socket
import threading
from dataclasses import replace
from http.server import BaseHTTPRequestHandler, HTTPServer

import numpy as np
import pooch
import pytest

from tinygrad_vn.datasets import fashion_mnist, images, mnist


class Mirror(BaseHTTPRequestHandler):
    """Serves /<behaviour>/<file>."""

    def do_GET(self):
        _, behaviour, name = self.path.split("/")
        self.server.asked.append(behaviour)
        if behaviour == "forbidden":
            self.send_error(403)
            return
        body = self.server.archives[name]
        self.send_response(200)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write({"good": body, "cut": body[:-9], "wrong": body[::-1]}[behaviour])

    def log_message(self, *args):
        """Keep the access log out of the test output."""


@pytest.fixture
def server(archives):
    with HTTPServer(("127.0.0.1", 0), Mirror) as server:
        server.archives, server.asked = archives, []
        thread = threading.Thread(target=server.serve_forever, args=(0.01,))
        thread.start()
        yield server
        server.shutdown()
        thread.join()


@pytest.fixture
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("TINYGRAD_VN_DATA", str(tmp_path / "cache"))
    return tmp_path / "cache"


@pytest.fixture
def use_mirrors(server, archives, cache, monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    checksums = {name: hashlib.sha256(body).hexdigest() for name, body in archives.items()}

    def use(*behaviours, port=server.server_port):
        mirrors = tuple(f"http://127.0.0.1:{port}/{behaviour}/" for behaviour in behaviours)
        for name in ("MNIST", "FASHION_MNIST"):
            source = replace(getattr(images, name), mirrors=mirrors, checksums=checksums)
            monkeypatch.setattr(images, name, source)

    return use


def contents(folder):
    return {file.name: file.read_bytes() for file in folder.iterdir()}


@pytest.mark.parametrize(("load", "folder"), [(mnist, "mnist"), (fashion_mnist, "fashion-mnist")])
def test_a_set_is_downloaded_into_its_own_folder(
    load, folder, use_mirrors, cache, archives, arrays
):
    use_mirrors("good")
    train, test = load()
    for loaded, expected in zip([*train, *test], arrays.values(), strict=True):
        np.testing.assert_array_equal(loaded, expected)
    assert contents(cache / folder) == archives


@pytest.mark.parametrize("fault", ["forbidden", "cut", "wrong"])
def test_a_failing_mirror_gives_way_to_the_next(fault, use_mirrors, server, cache, archives):
    use_mirrors(fault, "good")
    mnist()
    assert server.asked == [fault, "good"] * 4
    assert contents(cache / "mnist") == archives


def test_when_every_mirror_fails_the_error_says_why_and_nothing_is_cached(use_mirrors, cache):
    use_mirrors("forbidden", "cut", "wrong")
    with pytest.raises(ConnectionError, match=r"answered 403.*cut/: .*wrong/: .*wrong checksum"):
        mnist()
    assert contents(cache / "mnist") == {}


def test_no_network_points_to_path_and_the_sample(use_mirrors):
    with socket.socket() as not_listening:
        not_listening.bind(("127.0.0.1", 0))
        use_mirrors("good", port=not_listening.getsockname()[1])
        with pytest.raises(ConnectionError, match=r"connection failed.*path=.*mnist_sample\(\)"):
            mnist()


def test_a_full_cache_needs_no_request_and_no_write(use_mirrors, server, cache):
    use_mirrors("good")
    mnist()
    server.asked.clear()
    folder = cache / "mnist"
    folder.chmod(0o555)
    modified = folder.stat().st_mtime_ns
    (X_train, _), _ = mnist()
    folder.chmod(0o755)
    assert X_train.shape == (6, 28, 28)
    assert server.asked == []
    assert folder.stat().st_mtime_ns == modified


def test_whoever_can_read_the_cache_can_read_its_files(use_mirrors, cache):
    use_mirrors("good")
    (cache / "mnist").mkdir(parents=True)
    (cache / "mnist").chmod(0o755)
    mnist()
    assert {file.stat().st_mode & 0o444 for file in (cache / "mnist").iterdir()} == {0o444}


def test_a_damaged_cached_file_is_replaced(use_mirrors, cache, archives):
    use_mirrors("good")
    mnist()
    (cache / "mnist" / "t10k-labels-idx1-ubyte.gz").write_bytes(b"damaged")
    mnist()
    assert contents(cache / "mnist") == archives


def test_a_cache_that_cannot_be_written_is_not_blamed_on_the_network(use_mirrors, server, cache):
    use_mirrors("good")
    cache.write_text("a file where the folder should be")
    with pytest.raises(OSError, match="Set TINYGRAD_VN_DATA to a folder"):
        mnist()
    assert server.asked == []


def test_the_default_cache_is_the_users_cache_folder(use_mirrors, tmp_path, monkeypatch, archives):
    use_mirrors("good")
    monkeypatch.delenv("TINYGRAD_VN_DATA")
    monkeypatch.setattr(pooch, "os_cache", lambda project: tmp_path / project)
    mnist()
    assert contents(tmp_path / "tinygrad_vn" / "mnist") == archives
