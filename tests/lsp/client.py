"""An editor, as far as the protocol goes. It shares no code with the server."""

import json
import queue
import subprocess
import threading
import time
from itertools import count
from pathlib import Path
from urllib.parse import unquote, urlparse

from tests.support import HOTLENS

STANDARD = {
    "workspace": {
        "inlayHint": {"refreshSupport": True},
        "codeLens": {"refreshSupport": True},
        "workspaceFolders": True,
    },
    "textDocument": {"inlayHint": {"resolveSupport": {"properties": ["tooltip"]}}},
    "window": {"showDocument": {"support": True}, "workDoneProgress": True, "showMessage": {}},
}
EXTENDED = {**STANDARD, "experimental": {"hotlens": True}}
TIMEOUT = 60


class Client:
    """Lines are 1-based, and paths are relative to the first folder."""

    def __init__(self, *roots, capabilities=STANDARD, settings=None, command=None):
        self.root = roots[0]
        #: Every notification and request from the server, as (method, params).
        self.received = []
        #: By method, a function that answers the server's request.
        self.answers = {"window/showDocument": lambda params: {"success": True}}
        self._ids, self._versions, self._replies = count(), count(1), queue.Queue()
        self._writing = threading.Lock()
        self.process = subprocess.Popen(
            command or [*HOTLENS, "serve", "--stdio"],
            cwd=self.root,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
        )
        threading.Thread(target=self._listen, daemon=True).start()
        params = {
            "processId": None,
            "rootUri": self.root.as_uri(),
            "workspaceFolders": [{"uri": root.as_uri(), "name": root.name} for root in roots],
            "capabilities": capabilities,
            "initializationOptions": settings,
        }
        self.capabilities = self.request("initialize", params)["capabilities"]
        self.notify("initialized", {})

    def stop(self):
        if self.process.poll() is None:
            self.request("shutdown", None)
            self.notify("exit", None)
            assert self.process.wait(TIMEOUT) == 0

    def notify(self, method, params):
        self._send({"method": method, "params": params})

    def request(self, method, params):
        reply = self.reply(method, params)
        assert "error" not in reply, reply
        return reply["result"]

    def reply(self, method, params):
        self._send({"id": next(self._ids), "method": method, "params": params})
        return self._replies.get(timeout=TIMEOUT)

    def command(self, name, *arguments):
        params = {"command": f"hotlens.{name}", "arguments": arguments}
        return self.request("workspace/executeCommand", params)

    def uri(self, path):
        return (self.root / path).as_uri()

    def open(self, path, text=None):
        text = (self.root / path).read_bytes().decode() if text is None else text
        document = {"uri": self.uri(path), "languageId": "cpp", "version": 0, "text": text}
        self.notify("textDocument/didOpen", {"textDocument": document})

    def edit(self, path, text):
        document = {"uri": self.uri(path), "version": next(self._versions)}
        params = {"textDocument": document, "contentChanges": [{"text": text}]}
        self.notify("textDocument/didChange", params)

    def about(self, method, path, **params):
        return self.request(
            f"textDocument/{method}", {"textDocument": {"uri": self.uri(path)}, **params}
        )

    def raw_hints(self, path, first=1, last=100_000):
        span = {"start": position(first), "end": position(last, 999)}
        return self.about("inlayHint", path, range=span)

    def hints(self, path, *lines):
        return {h["position"]["line"] + 1: h["label"] for h in self.raw_hints(path, *lines)}

    def lenses(self, path):
        lenses = {}
        for lens in self.about("codeLens", path):
            lenses.setdefault(lens["range"]["start"]["line"] + 1, []).append(lens["command"])
        return lenses

    def hover(self, path, line):
        found = self.about("hover", path, position=position(line))
        return found["contents"]["value"].replace("&emsp;", "") if found else ""

    def sent(self, method):
        return [params for name, params in self.received if name == method]

    def messages(self):
        return "\n".join(params["message"] for params in self.sent("window/showMessage"))

    def _send(self, message):
        body = json.dumps({"jsonrpc": "2.0", **message}).encode()
        with self._writing:
            self.process.stdin.write(b"Content-Length: %d\r\n\r\n%s" % (len(body), body))
            self.process.stdin.flush()

    def _listen(self):
        stream = self.process.stdout
        while header := stream.readline():
            size = int(header.removeprefix(b"Content-Length:"))
            while stream.readline().strip():
                pass
            message = json.loads(stream.read(size))
            if "method" not in message:
                self._replies.put(message)
                continue
            method, params = message["method"], message.get("params")
            self.received.append((method, params))
            if "id" in message and not self.process.stdin.closed:
                answer = self.answers.get(method, lambda params: None)(params)
                self._send({"id": message["id"], "result": answer})


def position(line, character=0):
    return {"line": line - 1, "character": character}


def path_of(uri):
    return Path(unquote(urlparse(uri).path))


def line_of(location):
    return location["range"]["start"]["line"] + 1


def eventually(ask, timeout=TIMEOUT):
    """Return a function's first true answer."""
    deadline = time.monotonic() + timeout
    while not (answer := ask()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.02)
    return answer
