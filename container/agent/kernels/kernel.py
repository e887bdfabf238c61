"""The Python kernel: IPython, speaking the protocol that wire.ts describes."""

from __future__ import annotations

import asyncio
import builtins
import contextlib
import functools
import io
import json
import os
import select
import signal
import subprocess
import sys
import traceback
import warnings
from collections.abc import Callable, Coroutine
from types import FrameType
from typing import Any, NoReturn

import IPython
import sandloft_variables
from IPython.core.compilerop import CachingCompiler
from IPython.core.displayhook import DisplayHook
from IPython.core.displaypub import DisplayPublisher
from IPython.core.formatters import BaseFormatter
from IPython.core.interactiveshell import InteractiveShell
from sandloft_charts import chart_of
from sandloft_tables import table_of
from sandloft_wire import OUT, WAKE_FD, clip, read_request, send_display, send_idle, write_frames
from traitlets.config import Config

OWN_FILES = (sys._getframe().f_code.co_filename, os.path.dirname(IPython.__file__))

in_cell = False
shows_saved_images = False
failure: dict[str, Any] | None = None


class Stderr(io.RawIOBase):
    """Travels in stdout's pipe, and so keeps its place among everything else."""

    name = "<stderr>"

    def writable(self) -> bool:
        return True

    def fileno(self) -> int:
        return 2

    def write(self, data: Any) -> int:
        payload = bytes(data)
        write_frames(OUT, b"E", b"E", payload)
        return len(payload)


class PlainData(BaseFormatter):
    """One more form of a value, for programs to read."""

    describe: Callable[[Any], Any]

    def __call__(self, value: Any) -> Any:
        return self.describe(value)


class LastExpression(DisplayHook):
    def write_output_prompt(self) -> None:
        pass

    def finish_displayhook(self) -> None:
        self._is_active = False

    def compute_format_data(self, result: Any) -> tuple[dict[str, Any], dict[str, Any]]:
        bundle, metadata = super().compute_format_data(result)
        if type(result) in (dict, list):
            try:
                bundle.setdefault("application/json", json.loads(json.dumps(result, allow_nan=False)))
            except (TypeError, ValueError, RecursionError):
                pass
        return bundle, metadata

    def write_format_data(self, format_dict: dict[str, Any], md_dict: dict[str, Any] | None = None) -> None:
        send_display(format_dict, md_dict, main=True)


class Displays(DisplayPublisher):
    def publish(self, data: dict[str, Any], metadata: dict[str, Any] | None = None, *_: Any, **__: Any) -> None:
        send_display(data, metadata, main=False)

    def clear_output(self, wait: bool = False) -> None:
        pass


class CellNames(CachingCompiler):
    def get_code_name(self, raw_code: str, transformed_code: str, number: int) -> str:
        return f"<cell {cell_number}>"


def describe(error: BaseException) -> dict[str, Any]:
    report = traceback.TracebackException.from_exception(error)
    pending = [report]
    while pending:
        each = pending.pop()
        frames = [frame for frame in each.stack if not frame.filename.startswith(OWN_FILES)]
        # What precedes the user's first frame is the machinery that ran it.
        first = next((i for i, frame in enumerate(frames) if frame.filename.startswith("<cell ")), None)
        each.stack[:] = frames[first:] if first is not None or each is not report else []
        related = [each.__cause__, each.__context__, *(getattr(each, "exceptions", None) or [])]
        pending += [other for other in related if other is not None]
    lines = [frame.lineno for frame in report.stack if frame.filename == f"<cell {cell_number}>"]
    line = lines[-1] if lines else error.lineno if isinstance(error, SyntaxError) else None
    try:
        message = str(error)
    except Exception:
        message = "<its str() failed>"
    report_lines = clip("".join(report.format())).splitlines()
    described = {"name": type(error).__name__, "message": clip(message), "traceback": report_lines}
    return {**described, **({"line": line} if line else {})}


class Shell(InteractiveShell):
    def showtraceback(self, exc_tuple: Any = None, *_: Any, **__: Any) -> None:
        global failure
        error = (exc_tuple or sys.exc_info())[1]
        if error is not None:
            failure = describe(error)

    def transform_cell(self, raw_cell: str) -> str:
        """IPython drops blank lines at the top, which would put every line number off."""
        blank = raw_cell[: len(raw_cell) - len(raw_cell.lstrip())].count("\n")
        return "\n" * blank + super().transform_cell(raw_cell)

    def showsyntaxerror(self, *_: Any, **__: Any) -> None:
        self.showtraceback()

    def showindentationerror(self) -> None:
        self.showtraceback()

    def enable_gui(self, gui: str | None = None) -> None:
        pass

    def ask_exit(self) -> NoReturn:
        raise SystemExit

    def system(self, cmd: str) -> None:
        """IPython's own would use a terminal, which merges the streams and turns LF into CRLF."""
        self.user_ns["_exit_code"] = subprocess.call(["bash", "-c", self.var_expand(cmd, depth=1)])


def run_awaiting(coroutine: Coroutine[Any, Any, Any]) -> Any:
    task = loop.create_task(coroutine)
    try:
        return loop.run_until_complete(task)
    except KeyboardInterrupt:
        # Otherwise it would go on in the next cell that awaits.
        if task.cancel():
            loop.run_until_complete(asyncio.wait([task], timeout=0.5))
        raise


def refuse_input(prompt: object = "") -> NoReturn:
    raise EOFError("input() is not available, since a cell has no stdin. Pass the value in the code or a file.")


def interrupt(_signal: int, _frame: FrameType | None) -> None:
    if in_cell:
        raise KeyboardInterrupt


def set_variables(variables: dict[str, str | None]) -> None:
    for name, value in variables.items():
        if value is None:
            os.environ.pop(name, None)
        else:
            os.environ[name] = value


@functools.cache
def watch_saved_images() -> None:
    try:
        from PIL.Image import Image
    except ImportError:
        return
    plain_save = Image.save

    @functools.wraps(plain_save)
    def save(image: Any, fp: Any, *args: Any, **options: Any) -> None:
        plain_save(image, fp, *args, **options)
        if shows_saved_images and isinstance(fp, (str, os.PathLike)):
            IPython.display.display(image)

    Image.save = save


def move_variables(order: dict[str, Any]) -> None:
    """The result names those that were left out."""
    global failure, in_cell
    failure = None
    signal.signal(signal.SIGINT, interrupt)
    try:
        in_cell = True
        move = sandloft_variables.dump if order["to"] == "file" else sandloft_variables.load
        send_display({"application/json": move(shell, order)}, None, main=True)
    except BaseException as error:
        failure = describe(error)
    in_cell = False


def run(request: dict[str, Any]) -> None:
    global cell_number, failure, in_cell, shows_saved_images
    cell_number, failure, shows_saved_images = request["number"], None, request.get("showSavedImages", False)
    if shows_saved_images:
        watch_saved_images()
    if "cwd" in request:
        os.chdir(request["cwd"])
    set_variables(request["env"])
    before = {name: os.environ.get(name) for name in request["borrowed"]}
    set_variables(request["borrowed"])
    umask = os.umask(request["umask"]) if "umask" in request else None
    # An earlier cell may have installed a handler of its own.
    signal.signal(signal.SIGINT, interrupt)
    try:
        in_cell = True
        result = shell.run_cell(request["code"].removeprefix("\ufeff"), store_history=True)
        in_cell = False
        # A failure that the cell itself displayed and got past is not the cell's.
        failure = None if result.success else failure or describe(result.error_before_exec or result.error_in_exec)
    except KeyboardInterrupt as error:
        in_cell = False
        failure = describe(error)
    set_variables(before)
    if umask is not None:
        os.umask(umask)
    # A cell may have put a stream with a buffer in the place of either.
    for stream in (sys.stdout, sys.stderr):
        with contextlib.suppress(Exception):
            stream.flush()


def wait_for_cell() -> bool:
    """Tasks and servers that cells have started go on meanwhile. Says false if there will be no more cells."""
    if not loop.is_closed():
        loop.add_reader(WAKE_FD, loop.stop)
        while not select.select([WAKE_FD], [], [], 0)[0]:
            # A task may stop the loop, or call exit().
            with contextlib.suppress(SystemExit, KeyboardInterrupt):
                loop.run_forever()
        loop.remove_reader(WAKE_FD)
    return bool(os.read(WAKE_FD, 1))


def new_shell() -> Shell:
    config = Config()
    config.HistoryManager.enabled = False
    config.InteractiveShell.colors = "nocolor"
    config.InteractiveShell.display_page = True
    classes = {"displayhook_class": LastExpression, "display_pub_class": Displays, "compiler_class": CellNames}
    made = Shell.instance(config=config, loop_runner=run_awaiting, separate_in="", **classes)
    for kind, describer in {"table": table_of, "chart": chart_of}.items():
        formatter = PlainData(parent=made.display_formatter)
        formatter.describe = describer
        made.display_formatter.formatters[f"application/vnd.sandloft.{kind}"] = formatter
    return made


os.environ.setdefault("MPLBACKEND", "module://matplotlib_inline.backend_inline")
sys.argv[:] = [""]
# The second name keeps it from being collected, which would close its buffer under a cell's own wrapper.
sys.stderr = own_stderr = io.TextIOWrapper(Stderr(), "utf-8", "backslashreplace", write_through=True)
builtins.input = refuse_input
warnings.filterwarnings("ignore", "To exit: use")
signal.signal(signal.SIGINT, interrupt)
loop = asyncio.new_event_loop()
asyncio.set_event_loop(loop)
cell_number = 0
shell = new_shell()
# The first cell loads much that later ones do not, so a spare kernel runs one.
shell.run_cell("None")
own_pid = os.getpid()

while os.getpid() == own_pid:
    send_idle(failure)
    if not wait_for_cell():
        break
    request = read_request()
    if "variables" in request:
        move_variables(request["variables"])
    else:
        run(request)
# A cell's fork comes here too.
os._exit(0)
