"""Carries a context's variables from one kernel to the next.

The file is a series of plain pickles: a header, and then a name and its bytes for each variable. Those bytes are
pickles too, and share one memo, so that two names for one object stay that.
"""

from __future__ import annotations

import contextlib
import importlib
import io
import os
import pickle
import pickletools
import sys
import time
from collections.abc import Iterator
from types import ModuleType
from typing import Any

# The last one that numbers its memo's entries, so that one variable which fails to load shifts no other's.
PROTOCOL = 3
WHOLE_AT_ONCE = ("BINUNICODE", "BINBYTES", "SHORT_BINBYTES", "GLOBAL")


class LeftOut(Exception):
    pass


class Bounded(io.BytesIO):
    room = 0
    deadline = 0.0

    def write(self, data: Any) -> int:
        if self.tell() + len(data) > self.room:
            raise LeftOut("too large")
        if time.monotonic() > self.deadline:
            raise LeftOut("out of time")
        return super().write(data)


class Source:
    """It cannot peek, so an unpickler takes no more of it than it needs."""

    data = io.BytesIO()

    def read(self, size: int) -> bytes:
        return self.data.read(size)

    def readline(self) -> bytes:
        return self.data.readline()


def reason_of(error: Exception) -> str:
    return str(error) if isinstance(error, LeftOut) else f"{type(error).__name__}: {str(error)[:100]}"


def reference_to(value: Any, namespace: dict[str, Any]) -> str | None:
    """What stands in the file for the context's own globals, and for a module."""
    if value is namespace:
        return "__main__.__dict__"
    if isinstance(value, ModuleType):
        return value.__name__
    # dill would open it again as it loads, and so empty a file that was open for writing.
    if isinstance(value, io.IOBase) and not isinstance(value, (io.BytesIO, io.StringIO)):
        raise LeftOut("an open file")
    return None


def dump(shell: Any, order: dict[str, Any]) -> None:
    deadline = time.monotonic() + order["ms"] / 1000
    import dill

    namespace = shell.user_ns
    hidden = shell.user_ns_hidden
    own = {
        name: value
        for name, value in list(namespace.items())
        if not (name in hidden and hidden[name] is value) and name != "_exit_code" and not name.startswith("__")
    }
    # `import os.path` binds only the first name.
    packages = tuple(f"{value.__name__}." for value in own.values() if isinstance(value, ModuleType))
    imports = [name for name in sys.modules if name.startswith(packages) and "._" not in name]
    buffer = Bounded()
    buffer.deadline = deadline
    pickler = dill.Pickler(buffer, PROTOCOL)
    pickler.persistent_id = lambda value: reference_to(value, namespace)
    cwd = "."
    with contextlib.suppress(OSError):
        cwd = os.getcwd()
    with open(order["path"], "wb") as file:
        pickle.dump({"cwd": cwd, "path": sys.path, "imports": imports}, file)
        for name, value in own.items():
            buffer.seek(0)
            buffer.truncate()
            buffer.room = order["bytes"] - file.tell()
            known = len(pickler.memo)
            try:
                pickler.dump(value)
                pickle.dump((name, buffer.getvalue()), file)
            except Exception as error:
                while len(pickler.memo) > known:
                    pickler.memo.popitem()
                # dill's notes on a class or a function that it had begun.
                pickler._postproc.clear()
                pickle.dump((name, reason_of(error)), file)


def entries_used(stored: bytes) -> set[Any]:
    return {entry for code, entry, _ in pickletools.genops(stored) if code.name.endswith("GET")}


def entries_made(stored: bytes) -> Iterator[tuple[Any, bytes | None]]:
    """Each entry that a pickle adds to the memo. For a text or an imported name, also a pickle that adds only that."""
    steps = ((code.name, value, at) for code, value, at in pickletools.genops(stored))
    made, step = next(steps), next(steps)
    for following in steps:
        if step[0].endswith("PUT"):
            alone = stored[made[2] : following[2]] + pickle.STOP if made[0] in WHOLE_AT_ONCE else None
            yield step[1], alone
        made, step = step, following


def load(shell: Any, order: dict[str, Any]) -> dict[str, str]:
    """Gives why, for each name that has not come back."""
    import dill

    namespace = shell.user_ns

    class Unpickler(dill.Unpickler):  # type: ignore[misc]
        def persistent_load(self, name: str) -> Any:
            return namespace if name == "__main__.__dict__" else importlib.import_module(name)

    source = Source()
    # Without `ignore`, dill would move an instance to whichever class has its class's name now.
    unpickler = Unpickler(source, ignore=True)
    lost = {}
    # The entries of the memo that a variable left half made as it failed, and that variable.
    spoilt: dict[Any, str] = {}

    def read(stored: bytes) -> Any:
        source.data = io.BytesIO(stored)
        return unpickler.load()

    def salvage(name: str, stored: bytes) -> None:
        for entry, alone in entries_made(stored):
            spoilt[entry] = name
            if alone:
                with contextlib.suppress(Exception):
                    read(alone)
                    del spoilt[entry]

    with open(order["path"], "rb") as file:
        header = pickle.load(file)
        sys.path[:] = header["path"]
        with contextlib.suppress(OSError):
            os.chdir(header["cwd"])
        while file.peek(1):
            name, stored = pickle.load(file)
            try:
                if isinstance(stored, str):
                    raise LeftOut(stored)
                if spoilt and (shared := entries_used(stored) & spoilt.keys()):
                    raise LeftOut(f"it shares a part with {spoilt[min(shared)]}")
                namespace[name] = read(stored)
            except Exception as error:
                lost[name] = reason_of(error)
                if isinstance(stored, bytes):
                    salvage(name, stored)
    for name in header["imports"]:
        with contextlib.suppress(Exception):
            importlib.import_module(name)
    return lost
