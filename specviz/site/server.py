"""Serves a site on this machine, with the headers that let it use threads: `python -m specviz.site.server DIR`."""

import sys
from contextlib import suppress
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

ISOLATION = {
    "cross-origin-embedder-policy": "require-corp",
    "cross-origin-opener-policy": "same-origin",
    "cross-origin-resource-policy": "cross-origin",
}


def server_for(folder: Path, headers: dict[str, str] = ISOLATION, port: int = 0) -> ThreadingHTTPServer:
    class Handler(SimpleHTTPRequestHandler):
        def end_headers(self) -> None:
            for name, value in headers.items():
                self.send_header(name, value)
            super().end_headers()

        def handle(self) -> None:
            with suppress(ConnectionError):  # a download that was cancelled
                super().handle()

        def log_message(self, *_: object) -> None:
            pass

    return ThreadingHTTPServer(("127.0.0.1", port), partial(Handler, directory=str(folder)))


if __name__ == "__main__":
    with server_for(Path(sys.argv[1]), port=int(sys.argv[2]) if sys.argv[2:] else 8000) as server:
        print(f"Open http://127.0.0.1:{server.server_port}/, and press Ctrl-C here when you are done.", flush=True)
        with suppress(KeyboardInterrupt):
            server.serve_forever()
