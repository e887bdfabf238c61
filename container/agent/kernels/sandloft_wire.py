"""A kernel's half of the protocol that wire.ts describes."""

from __future__ import annotations

import base64
import json
import os
import sys
import threading
from typing import Any

MARK = b"\0" + sys.argv[1].encode()
REQUEST_FD, WAKE_FD = 3, 4
FRAME_BYTES = 4000
ERROR_CHARACTERS = 65536
FORMATS = {
    "text/plain": "text",
    "text/html": "html",
    "text/markdown": "markdown",
    "text/latex": "latex",
    "image/svg+xml": "svg",
    "image/png": "png",
    "image/jpeg": "jpeg",
    "application/pdf": "pdf",
    "application/javascript": "javascript",
    "application/json": "json",
    "application/vnd.sandloft.table": "data",
    "application/vnd.sandloft.chart": "chart",
}

# Handles of our own, which a cell that closes or redirects its streams leaves alone.
OUT, ERR = (os.open(f"/proc/self/fd/{fd}", os.O_WRONLY) for fd in (1, 2))
sending = threading.RLock()
os.set_inheritable(REQUEST_FD, False)
os.set_inheritable(WAKE_FD, False)


def write_frames(fd: int, first: bytes, rest: bytes, payload: bytes) -> None:
    for at in range(0, len(payload), FRAME_BYTES):
        part = payload[at : at + FRAME_BYTES]
        os.write(fd, MARK + (rest if at else first) + len(part).to_bytes(2, "big") + part)


def encode_other(value: object) -> str:
    return base64.b64encode(value).decode() if isinstance(value, bytes) else str(value)


def send(message: dict[str, Any], fd: int = OUT) -> None:
    try:
        text = json.dumps(message, default=encode_other, allow_nan=False)
    except ValueError:
        # JSON has no NaN or Infinity.
        text = json.dumps(json.loads(json.dumps(message, default=encode_other), parse_constant=lambda _: None))
    with sending:
        write_frames(fd, b"B", b"M", text.encode() + b"\n")


def send_display(bundle: dict[str, Any], metadata: dict[str, Any] | None, main: bool) -> None:
    result: dict[str, Any] = {"main": main, **({"metadata": metadata} if metadata else {})}
    for media_type, value in bundle.items():
        if media_type in FORMATS:
            result[FORMATS[media_type]] = value
        else:
            result.setdefault("extra", {})[media_type] = value
    send({"type": "result", "result": result})


def clip(text: str) -> str:
    half = ERROR_CHARACTERS // 2
    return text if len(text) <= ERROR_CHARACTERS else f"{text[:half]} [...] {text[-half:]}"


def send_idle(error: dict[str, Any] | None) -> None:
    send({"type": "idle"}, ERR)
    send({"type": "idle", "error": error})


def read_request() -> Any:
    return json.loads(os.pread(REQUEST_FD, os.fstat(REQUEST_FD).st_size, 0))
