"""A stand-in for Hugging Face on loopback, which serves one folder under any model's name."""

import hashlib
import json
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import urlparse

COMMIT = "c" * 40


class _Handler(BaseHTTPRequestHandler):
    def do_HEAD(self):
        path, files = urlparse(self.path).path, self.server.files
        if "/tree/" in path:
            listing = [{"type": "file", "path": name, "size": len(data), "oid": name} for name, data in files.items()]
            body = json.dumps(listing).encode()
        elif path.startswith("/api/"):
            body = json.dumps({"id": "tiny", "sha": COMMIT}).encode()
        else:
            body = files[Path(path).name]
        self.send_response(200)
        self.send_header("Content-Length", len(body))
        self.send_header("ETag", hashlib.sha256(body).hexdigest())
        self.send_header("X-Repo-Commit", COMMIT)
        self.end_headers()
        return body

    def do_GET(self):
        body = self.do_HEAD()
        cut = self.server.cuts_the_weights and self.path.endswith(".safetensors")
        self.wfile.write(body[: len(body) // 2] if cut else body)

    def log_message(self, *_):
        pass


@contextmanager
def hub(folder):
    """Yields the server, with its address as `url`. While `cuts_the_weights`, it hangs up halfway through them."""
    with ThreadingHTTPServer(("127.0.0.1", 0), _Handler) as server:
        server.files = {path.name: path.read_bytes() for path in Path(folder).iterdir()}
        server.url, server.cuts_the_weights = f"http://127.0.0.1:{server.server_port}", False
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()
