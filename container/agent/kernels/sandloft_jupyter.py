"""Stands between the agent and a Jupyter kernel of the image's, for a language that Sandloft has no kernel for."""

from __future__ import annotations

import json
import os
import queue
import re
import signal
import subprocess
import sys
from typing import Any

from jupyter_client.kernelspec import KernelSpecManager
from jupyter_client.manager import KernelManager
from sandloft_wire import OUT, WAKE_FD, clip, read_request, send_display, send_idle, write_frames

LANGUAGE = sys.argv[2]
COLOURS = re.compile(r"\x1b\[[0-9;]*m")

# Jupyter has no message for a variable or a directory, so each language needs code of its own. A blank is JSON text.
SNIPPETS = {
    "r": {"set": "Sys.setenv({}={})", "unset": "Sys.unsetenv({})", "enter": "setwd({})"},
    "java": {"set": "System.setProperty({},{});", "unset": "System.clearProperty({});"},
}.get(LANGUAGE, {})


def kernel_name() -> str:
    specs = KernelSpecManager().get_all_specs()
    for name, found in specs.items():
        if LANGUAGE in (name, found["spec"]["language"].lower()):
            return str(name)
    sys.exit(f"no Jupyter kernel of the image's runs it, of: {', '.join(specs) or 'none'}")


def failure(name: str, message: str, traceback: str = "") -> dict[str, Any]:
    return {"name": name, "message": clip(message), "traceback": clip(COLOURS.sub("", traceback)).splitlines()}


class Bridge:
    def __init__(self, name: str) -> None:
        self.manager = KernelManager(kernel_name=name)
        self.client: Any = None

    def start(self, directory: str) -> None:
        # What a kernel prints by itself is its own chatter. A cell's output comes as messages.
        self.manager.start_kernel(cwd=directory, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
        self.client = self.manager.client()
        self.client.start_channels()
        self.client.wait_for_ready(timeout=120)

    def interrupt(self, *_: Any) -> None:
        if self.client:
            self.manager.interrupt_kernel()

    def execute(self, code: str, *, silent: bool = False) -> dict[str, Any] | None:
        asked = self.client.execute(code, silent=silent, allow_stdin=False, stop_on_error=False)
        error = None
        while True:
            try:
                message = self.client.get_iopub_msg(timeout=0.5)
            except queue.Empty:
                if not self.manager.is_alive():
                    os._exit(1)
                continue
            kind, content = message["msg_type"], message["content"]
            if message["parent_header"].get("msg_id") != asked:
                continue
            if kind == "status" and content["execution_state"] == "idle":
                self.client.get_shell_msg()
                return error
            if kind == "error":
                error = failure(content["ename"], content["evalue"], "\n".join(content["traceback"]))
            elif silent:
                continue
            elif kind == "stream" and content["name"] == "stderr":
                write_frames(OUT, b"E", b"E", content["text"].encode())
            elif kind == "stream":
                with open(OUT, "wb", closefd=False) as out:
                    out.write(content["text"].encode())
            elif kind in ("display_data", "execute_result"):
                # R's kernel sends a cell's value as a display.
                is_value = kind == "execute_result" or (LANGUAGE == "r" and "image/png" not in content["data"])
                send_display(content["data"], content.get("metadata"), main=is_value)

    def tell(self, kind: str, *texts: str) -> None:
        if kind in SNIPPETS:
            self.execute(SNIPPETS[kind].format(*(json.dumps(text, ensure_ascii=False) for text in texts)), silent=True)

    def set_variables(self, variables: dict[str, str | None]) -> None:
        for name, value in variables.items():
            if value is None:
                os.environ.pop(name, None)
            else:
                os.environ[name] = value
            if self.client:
                self.tell(*(("unset", name) if value is None else ("set", name, value)))

    def run(self, request: dict[str, Any]) -> dict[str, Any] | None:
        self.set_variables(request["env"])
        if not self.client:
            os.umask(request.get("umask", 0o022))
            self.start(request["cwd"])
        elif "cwd" in request:
            self.tell("enter", request["cwd"])
        if request["borrowed"] and not SNIPPETS:
            return failure("ValueError", f"A cell of {LANGUAGE} cannot have variables of its own. Set its context's.")
        before = {name: os.environ.get(name) for name in request["borrowed"]}
        self.set_variables(request["borrowed"])
        error = self.execute(request["code"].removeprefix("\ufeff"))
        self.set_variables(before)
        return error


bridge = Bridge(kernel_name())
signal.signal(signal.SIGINT, bridge.interrupt)
send_idle(None)
while os.read(WAKE_FD, 1):
    send_idle(bridge.run(read_request()))
