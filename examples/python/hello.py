"""Sandloft from Python, with the standard library alone. With `npm start` running:

env $(cat .dev.vars) python3 examples/python/hello.py
"""

import json
import os
import urllib.error
import urllib.request
from typing import Any

URL = os.environ.get("SANDLOFT_URL", "http://localhost:8787")
HEADERS = {"Authorization": f"Bearer {os.environ['SANDLOFT_API_KEY']}", "User-Agent": "sandloft-example"}


def call(method: str, path: str, body: dict[str, Any] | bytes | None = None) -> Any:
    data = json.dumps(body).encode() if isinstance(body, dict) else body
    request = urllib.request.Request(f"{URL}/v1/sandboxes{path}", data, HEADERS, method=method)
    try:
        with urllib.request.urlopen(request) as response:
            return json.loads(response.read() or "null")
    except urllib.error.HTTPError as error:
        raise RuntimeError(json.load(error)["error"]["message"]) from None


sandbox = "/" + call("POST", "", {"destroyAfter": "10m"})["id"]
try:
    call("PUT", f"{sandbox}/files?path=words.txt", b"one two three")
    print(call("POST", f"{sandbox}/exec", {"command": "wc -w words.txt"})["stdout"], end="")
    print(call("POST", f"{sandbox}/code", {"code": "sum(range(101))"})["results"][0]["text"])
finally:
    call("DELETE", sandbox)
