import json
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from urllib.parse import parse_qs

import numpy as np
import pytest

import toolkit as keras


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        self.server.posts.append((self.path, self.headers, self.rfile.read(int(self.headers["Content-Length"]))))
        self.send_response(500 if self.path == "/broken" else 204)
        self.end_headers()


@pytest.fixture
def server(monkeypatch):
    monkeypatch.setenv("no_proxy", "*")
    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.posts, server.root = [], f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield server
        server.shutdown()


def fit(callback):
    model = keras.Sequential([keras.layers.Dense(1)])
    model.compile("sgd", "mse", run_eagerly=True)
    return model.fit(np.ones((2, 2)), np.ones(2), epochs=2, verbose=0, callbacks=[callback]).history["loss"]


def test_each_epoch_is_posted_in_a_form(server):
    losses = fit(keras.callbacks.RemoteMonitor(server.root, field="a&b"))
    assert [path for path, _, _ in server.posts] == ["/publish/epoch/end/"] * 2
    received = [json.loads(parse_qs(body.decode())["a&b"][0]) for _, _, body in server.posts]
    assert received == [{"epoch": 0, "loss": losses[0]}, {"epoch": 1, "loss": losses[1]}]


def test_json_carries_arrays_and_headers(server):
    monitor = keras.callbacks.RemoteMonitor(server.root, headers={"X-Run": "7"}, send_as_json=True)
    monitor.on_epoch_end(3, {"f1": np.float32([0.5, 1]), "loss": np.float32(2)})
    [(_, headers, body)] = server.posts
    assert (headers["Content-Type"], headers["X-Run"]) == ("application/json", "7")
    assert json.loads(body) == {"epoch": 3, "f1": [0.5, 1], "loss": 2}


def test_a_failing_server_does_not_stop_training(server):
    with pytest.warns(UserWarning, match="could not post epoch . .*500"):
        assert len(fit(keras.callbacks.RemoteMonitor(server.root, "/broken"))) == 2


def test_only_web_addresses_are_taken():
    with pytest.raises(ValueError, match="must start with http"):
        keras.callbacks.RemoteMonitor("logs/run")
