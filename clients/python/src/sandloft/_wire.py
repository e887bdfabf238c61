"""What the sync and the async client share: requests, errors and when to try again."""

import json
import os
import random
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any
from urllib.parse import quote, urlencode

import httpx

from ._names import camel, encode
from ._routes import ROUTES

EVENT_STREAM = "text/event-stream"
LENGTH = "x-sandloft-length"
# Cloudflare takes a URL of at most 16 kB.
LONGEST_QUERY = 8000
FIRST_PAUSE_SECONDS = 0.2


class SandloftError(Exception):
    """`code` is one of those that /docs lists. The message names the cause and the remedy."""

    def __init__(
        self, code: str, message: str, context: dict[str, Any] | None = None, request_id: str | None = None
    ) -> None:
        super().__init__(code, message, context, request_id)
        self.code, self.message, self.context, self.request_id = code, message, context or {}, request_id

    def __str__(self) -> str:
        return self.message


def error_from(body: Mapping[str, Any]) -> SandloftError:
    return SandloftError(body["code"], body["message"], body.get("context"), body.get("requestId"))


def error_of(response: httpx.Response) -> SandloftError:
    try:
        return error_from(response.json()["error"])
    except (ValueError, LookupError, TypeError):
        return SandloftError("UNREACHABLE", f"The reply was a {response.status_code}, and not Sandloft's own.")


def broke_off(cause: object) -> SandloftError:
    return SandloftError("OPERATION_INTERRUPTED", f"The reply broke off: {cause}")


@dataclass(frozen=True)
class Connection:
    url: str
    api_key: str = field(repr=False)
    tenant: str | None
    retries: int

    @staticmethod
    def of(url: str | None, api_key: str | None, tenant: str | None, retries: int) -> "Connection":
        url = (url or os.environ.get("SANDLOFT_URL") or "http://localhost:8787").rstrip("/")
        key = (os.environ.get("SANDLOFT_API_KEY", "") if api_key is None else api_key).split(",")[0].strip()
        if not re.match(r"https?://[^\s/]", url):
            raise SandloftError(
                "VALIDATION_FAILED", f'The URL must begin with http:// or https://, and "{url}" does not.'
            )
        if not re.fullmatch("[ -~]+", key):
            raise SandloftError(
                "VALIDATION_FAILED", "There is no usable API key. Pass api_key, or set SANDLOFT_API_KEY."
            )
        return Connection(url, key, tenant or os.environ.get("SANDLOFT_TENANT") or None, retries)

    @property
    def headers(self) -> dict[str, str]:
        tenant = {"x-sandloft-tenant": quote(self.tenant)} if self.tenant else {}
        return {"authorization": f"Bearer {self.api_key}", **tenant}


@dataclass(frozen=True)
class Call:
    method: str
    path: str
    body: bytes | None
    headers: Mapping[str, str]

    @property
    def is_repeatable(self) -> bool:
        """Doing it twice is the same as doing it once."""
        is_conditional = "ifSha256=" in self.path
        return (
            self.method == "GET" or (self.method == "PUT" and not is_conditional) or "idempotency-key" in self.headers
        )

    def deserves_retry(self, error: SandloftError, status: int | None) -> bool:
        if error.code == "MEMORY_BUSY":
            return error.context.get("retryable") is True or self.is_repeatable
        broke = error.code == "OPERATION_INTERRUPTED" or (error.code == "UNREACHABLE" and (status or 502) >= 502)
        # These two are refused before anything has been done.
        return error.code in ("TOO_MANY_RUNNING", "CONTAINER_UNAVAILABLE") or (broke and self.is_repeatable)


def pause_before(attempt: int, error: SandloftError) -> float:
    return float(
        FIRST_PAUSE_SECONDS * 2**attempt * random.uniform(0.5, 1.5) + error.context.get("retryAfterSeconds", 0)
    )


def segment(value: object) -> str:
    if str(value) in ("", ".", ".."):
        raise SandloftError("VALIDATION_FAILED", f'"{value}" is no name or ID.')
    return quote(str(value), safe="")


def query_of(fields: Mapping[str, Any]) -> str:
    # An empty value stands for an empty list.
    pairs = [
        (name, each)
        for name, value in fields.items()
        for each in (value or [""] if isinstance(value, list) else [value])
    ]
    return (
        "?" + urlencode([(name, json.dumps(each) if isinstance(each, bool) else each) for name, each in pairs])
        if pairs
        else ""
    )


def call_of(
    name: str, sandbox: str | None, given: Mapping[str, Any], body: bytes | None, headers: Mapping[str, str]
) -> Call:
    method, path, nullable = ROUTES[name]
    fields = encode(given) | {camel(key): None for key, value in given.items() if value is None and key in nullable}
    path = re.sub(r"\{(\w+)\}", lambda found: segment(sandbox if found[1] == "sandbox" else fields.pop(found[1])), path)
    if method not in ("POST", "PATCH"):
        return Call(method, path + query_of(fields), body, headers)
    text = json.dumps(fields, separators=(",", ":"))
    if body is None:
        return Call(method, path, text.encode(), {**headers, "content-type": "application/json"})
    query = query_of({"request": text})
    if len(query) <= LONGEST_QUERY:
        return Call(method, path + query, body, headers)
    return Call(method, f"{path}?requestBytes={len(text)}", text.encode() + body, headers)


class EventReader:
    """Takes server-sent events apart. httpx's own lines would also end at characters that JSON leaves as they are."""

    def __init__(self) -> None:
        self._unfinished = bytearray()

    def read(self, piece: bytes) -> list[dict[str, Any]]:
        self._unfinished += piece
        if b"\n" not in piece:
            return []
        *lines, self._unfinished = self._unfinished.split(b"\n")
        return [json.loads(line[5:]) for line in lines if line.startswith(b"data:")]


def to_loopback(request: httpx.Request) -> httpx.Request:
    """The same request, for a resolver that does not know the names under `localhost`."""
    if not request.url.host.endswith(".localhost"):
        return request
    url = request.url.copy_with(host="localhost")
    return httpx.Request(
        request.method, url, headers=request.headers, stream=request.stream, extensions=request.extensions
    )
