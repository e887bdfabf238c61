# Made by `npm run generate`. Do not edit it.
import dataclasses
import itertools
import re
import time
from collections.abc import Generator, Iterable, Iterator, Mapping
from contextlib import contextmanager
from typing import IO, Any

import httpx

from .._names import convert
from .._wire import (
    EVENT_STREAM,
    LENGTH,
    Call,
    Connection,
    EventReader,
    SandloftError,
    broke_off,
    call_of,
    error_from,
    error_of,
    pause_before,
    to_loopback,
)

# Well under the 100 MB that a deployed Worker takes in one request, and small enough to send again.
PART_BYTES = 16 << 20
EXPORT_END = re.compile(rb'\{"type":"end","sha256":"[0-9a-f]{64}"\}$')

Content = str | bytes | IO[bytes] | IO[str] | Iterable[bytes | str]


def pieces_of(content: Content) -> Iterator[bytes | str]:
    if isinstance(content, str | bytes):
        data = content.encode() if isinstance(content, str) else content
        for at in range(0, len(data), PART_BYTES):
            yield data[at : at + PART_BYTES]
    elif hasattr(content, "read"):
        while piece := content.read(PART_BYTES):
            yield piece
    else:
        for piece in content:
            yield piece


def parts_of(content: Content) -> Iterator[tuple[bytes, int, bool]]:
    """Each part with its offset, and whether more follow. There is one even for no content."""
    held, offset = bytearray(), 0
    for piece in pieces_of(content):
        held += piece.encode() if isinstance(piece, str) else piece
        while len(held) > PART_BYTES:
            yield bytes(held[:PART_BYTES]), offset, True
            del held[:PART_BYTES]
            offset += PART_BYTES
    yield bytes(held), offset, False


class PreviewTransport(httpx.HTTPTransport):
    def handle_request(self, request: httpx.Request) -> httpx.Response:
        return super().handle_request(to_loopback(request))


class Routes:
    """Calls of the API's operations, with retries only where nothing could happen twice."""

    def __init__(self, http: httpx.Client, connection: Connection, sandbox: str | None = None) -> None:
        self._http, self._connection, self._sandbox = http, connection, sandbox

    @contextmanager
    def _open(
        self, name: str, fields: Mapping[str, Any], body: bytes | None = None, headers: Mapping[str, str] | None = None
    ) -> Iterator[httpx.Response]:
        """The reply of a call that has succeeded, not yet read."""
        response = self._send(call_of(name, self._sandbox, fields, body, headers or {}))
        try:
            yield response
        except httpx.RequestError as cause:
            raise broke_off(cause) from cause
        finally:
            response.close()

    def _send(self, call: Call) -> httpx.Response:
        url, headers = self._connection.url, {**call.headers, **self._connection.headers}
        for attempt in itertools.count():
            try:
                request = self._http.build_request(call.method, url + call.path, content=call.body, headers=headers)
                response = self._http.send(request, stream=True)
                if response.is_success:
                    break
                response.read()
                error, status = error_of(response), response.status_code
            except httpx.InvalidURL as cause:
                raise SandloftError("VALIDATION_FAILED", str(cause)) from cause
            except httpx.RequestError as cause:
                error, status = SandloftError("UNREACHABLE", f"The call to {url} got no answer ({cause!r})."), None
            if attempt >= self._connection.retries or not call.deserves_retry(error, status):
                raise error
            time.sleep(pause_before(attempt, error))
        return response

    def _call(
        self, name: str, fields: Mapping[str, Any], body: bytes | None = None, headers: Mapping[str, str] | None = None
    ) -> Any:
        with self._open(name, fields, body, headers) as response:
            response.read()
            return None if response.status_code == 204 else response.json()

    def _events(
        self, name: str, fields: Mapping[str, Any], body: bytes | None, kinds: Any, last: str
    ) -> Generator[Any, None, None]:
        """A stream that ends before its `last` event raises, so that a break is never taken for the end."""
        reader, complete = EventReader(), False
        with self._open(name, fields, body, {"accept": EVENT_STREAM}) as response:
            for piece in response.iter_bytes():
                for given in reader.read(piece):
                    if given["type"] == "error":
                        raise error_from(given["error"])
                    complete = complete or given["type"] == last
                    event = convert(kinds, given)
                    if dataclasses.is_dataclass(event):
                        yield event
        if not complete:
            raise broke_off("it lacks its last event")

    def _download(self, name: str, fields: Mapping[str, Any]) -> Generator[bytes, None, None]:
        """A reply that broke off can look like one that has ended, so its length or its last bytes are checked."""
        size, tail = 0, b""
        with self._open(name, fields) as response:
            for piece in response.iter_bytes():
                size, tail = size + len(piece), (tail + piece[-100:])[-100:]
                yield piece
        if size != int(response.headers.get(LENGTH, size)) or (
            name.startswith("export") and not EXPORT_END.search(tail)
        ):
            raise broke_off(f"only {size} bytes came")
