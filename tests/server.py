"""Starting the real page on a free port."""

import json
import os
import pickle
import signal
import socket
import subprocess
import sys
import time
import urllib.request
from contextlib import contextmanager, suppress
from pathlib import Path

from specviz.serving.messages import STARTED

ROOT = Path(__file__).parent.parent


@contextmanager
def serving(*arguments, script="app.py", log=None, **environment):
    """Yield the page's address and its process. `log` is an open file for what it prints on stderr."""
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    environment = {**os.environ, "GRADIO_SERVER_PORT": str(port), "PYTHONPATH": str(ROOT), **environment}
    command = [sys.executable, script, *arguments]
    process = subprocess.Popen(command, cwd=ROOT, env=environment, stderr=log, start_new_session=True)
    url, deadline = f"http://127.0.0.1:{port}", time.monotonic() + 180
    try:
        while not _answers(url):
            assert process.poll() is None, "the server exited"
            assert time.monotonic() < deadline, "the server did not start"
            time.sleep(0.3)
        yield url, process
    finally:
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)  # with its workers
        process.wait()


def _answers(url):
    try:
        return urllib.request.urlopen(f"{url}/config", timeout=5).status == 200
    except OSError:
        return False


def messages(url, request, headers=()):
    """The answer to one of the page's requests. Closing the generator is like closing the tab."""
    route, body = f"{url}/gradio_api/call/work", json.dumps({"data": [request]}).encode()
    join = urllib.request.Request(route, body, {"Content-Type": "application/json", **dict(headers)})
    with urllib.request.urlopen(join, timeout=300) as joined:
        event = json.load(joined)["event_id"]
    with urllib.request.urlopen(f"{route}/{event}", timeout=300) as stream:
        for line in stream:
            assert line != b"event: error\n", next(stream)
            if line == b"event: generating\n":
                yield from json.loads(json.loads(next(stream).removeprefix(b"data: "))[0])


def pretend_to_work(host, inbox, outbox):
    """A worker that starts quickly, and answers with its process id. It retires after the prompt `retire`."""
    outbox.send((STARTED, None))
    while True:
        job_id, pickled = inbox.get()
        prompt = pickle.loads(pickled).prompt
        if prompt == "die":
            os._exit(1)
        outbox.send((job_id, {"type": "result", "result": os.getpid()}))
        outbox.send((job_id, None))
        if prompt == "retire":
            return
