# Made by `npm run generate`. Do not edit it.
import secrets
from collections.abc import Callable, Generator, Sequence
from contextlib import suppress
from typing import Any, Self, Unpack

import httpx

from .. import models as m
from .. import options as o
from .._results import ExecResult
from .._wire import Connection, SandloftError, call_of
from .api import SandboxApi
from .transport import Content, parts_of

# Well inside the time after which a proxy gives up on a silent reply.
JOB_WAIT_MS = 25_000

Command = str | Sequence[str]


def program(command: Command, options: Any) -> Any:
    return {"command" if isinstance(command, str) else "argv": command, **options}


class Sandbox:
    """One sandbox. `api` has every operation, by its name in /docs."""

    def __init__(self, http: httpx.Client, connection: Connection, id: str) -> None:
        self.id, self._http, self._connection = id, http, connection
        self.api = SandboxApi(http, connection, id)

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {self.id}>"

    def exec(self, command: Command, /, *, input: bytes | None = None, **options: Unpack[o.ExecOptions]) -> ExecResult:
        """A string is run by bash, and a list with no shell. One that fails gives a result too. `input` is stdin as bytes."""
        return ExecResult(**vars(self.api.exec(body=input, **program(command, options))))

    def stream(
        self, command: Command, /, *, input: bytes | None = None, **options: Unpack[o.ExecOptions]
    ) -> Generator[m.CommandEvent, None, None]:
        """A command's events, as they come. Closing the iterator kills it."""
        return self.api.exec_events(body=input, **program(command, options))

    def start_process(self, command: Command, /, **options: Unpack[o.StartProcessOptions]) -> m.ProcessInfo:
        return self.api.start_process(**program(command, options))

    def logs(self, id: str) -> Generator[m.CommandEvent, None, None]:
        """A background process's output so far, and then what follows until it ends."""
        return self.api.process_logs_events(id)

    def start_job(self, command: Command, /, **options: Unpack[o.StartJobOptions]) -> m.JobInfo:
        """A command that goes on without this program, and keeps the sandbox awake until it ends."""
        return self.api.start_job(**program(command, options))

    def list_jobs(self) -> list[m.JobInfo]:
        return (self.api.list_jobs()).jobs

    def wait_for_job(self, id: str) -> m.JobInfo:
        """Returns once it has ended, in any way, and its files are saved."""
        while (job := self.api.get_job(id, wait_ms=JOB_WAIT_MS)).status == "running":
            pass
        return job

    def follow_job(self, id: str) -> Generator[m.JobEvent, None, None]:
        """A job's output so far, what follows, and its end. Closing the iterator leaves it running."""
        return self.api.job_logs_events(id)

    def stream_code(self, code: str, **options: Unpack[o.RunCodeOptions]) -> Generator[m.CellEvent, None, None]:
        """A cell's events, as they come. Closing the iterator interrupts it."""
        return self.api.run_code_events(code, **options)

    def download(self, path: str, **options: Unpack[o.ReadFileOptions]) -> Generator[bytes, None, None]:
        """A file of any size, in pieces."""
        return self.api.read_file(path, **options)

    def read_file(self, path: str, **options: Unpack[o.ReadFileOptions]) -> bytes:
        return b"".join([piece for piece in self.download(path, **options)])

    def read_text(self, path: str, **options: Unpack[o.ReadFileOptions]) -> str:
        return (self.read_file(path, **options)).decode(errors="replace")

    def write_file(
        self,
        path: str,
        content: Content,
        *,
        on_progress: Callable[[int], object] | None = None,
        **options: Unpack[o.WriteFileOptions],
    ) -> m.WriteFileReply:
        """Text, bytes, an open file or an iterator, of any size. A large one goes in parts, and appears only when it is whole."""
        upload = secrets.token_hex(8)
        for part, offset, more in parts_of(content):
            if more or offset:
                options.update({"upload": upload, "offset": offset, "more": more})
            written = self.api.write_file(path, body=part, **options)
            if on_progress:
                on_progress(offset + len(part))
        return written

    def write_archive(
        self,
        path: str,
        tar: Content,
        *,
        replace: bool | None = None,
        on_progress: Callable[[int], object] | None = None,
    ) -> None:
        """Unpacks a tar file of any size into a directory."""
        staged = f"/tmp/sandloft-upload-{secrets.token_hex(6)}.tar"
        self.write_file(staged, tar, on_progress=on_progress)
        try:
            self.api.write_archive(path, replace=replace, from_=staged)
        finally:
            with suppress(SandloftError):
                self.api.delete_file(staged)

    def read_archive(self, path: str, **options: Unpack[o.ReadArchiveOptions]) -> Generator[bytes, None, None]:
        """A directory as a tar file, in pieces."""
        return self.api.read_archive(path, **options)

    def list_files(self, path: str = ".", **options: Unpack[o.ListDirectoryOptions]) -> list[m.FileEntry]:
        return (self.api.list_directory(path, **options)).entries

    def watch(self, path: str, **options: Unpack[o.WatchOptions]) -> Generator[m.WatchEvent, None, None]:
        """The changes under a directory. The first event says that the watch is live."""
        return self.api.watch_events(path, **options)

    def socket_url(self, *, port: int | None = None, **terminal: Unpack[o.TerminalOptions]) -> str:
        """The address of a tunnel to `port`, or else of a terminal, with a token that can open it within a minute."""
        token = (self.create_token(scopes=["exec" if port is None else "ports"], expires_in=60)).token
        call = call_of(
            "terminal" if port is None else "tunnel", self.id, {**terminal, "port": port, "token": token}, None, {}
        )
        return "ws" + self._connection.url.removeprefix("http") + call.path

    def patch(self, from_: str, **options: Unpack[o.DiffOptions]) -> str:
        """The same as `diff`, as text for `git apply`."""
        options["format"] = "patch"
        return b"".join([piece for piece in self.api.diff_download(from_, **options)]).decode()

    def merge(self, fork: "str | Sandbox", **options: Unpack[o.MergeOptions]) -> m.MergeResult:
        """Brings in what a fork of this sandbox has changed. A conflict raises MERGE_CONFLICT, and changes nothing."""
        return self.api.merge(fork if isinstance(fork, str) else fork.id, **options)

    def fork(self, **options: Unpack[o.ForkOptions]) -> "OwnedSandbox":
        return OwnedSandbox(self._http, self._connection, (self.api.fork(**options)).id)

    def info(self) -> m.SandboxInfo:
        """Wakes nothing."""
        return self.api.info()

    def update(self, **settings: Unpack[o.UpdateOptions]) -> m.SandboxInfo:
        """Each setting that is given is replaced whole."""
        return self.api.update(**settings)

    def sleep(self) -> m.SandboxInfo:
        """Saves, and stops the container."""
        return self.api.sleep()

    def wake(self) -> m.SandboxInfo:
        return self.api.wake()

    def upgrade(self) -> m.SandboxInfo:
        """Moves to the present image. What was installed outside `persist` goes, and processes end."""
        return self.api.upgrade()

    def destroy(self) -> None:
        self.api.destroy()

    def usage(self) -> m.SandboxUsage:
        return self.api.usage()

    def get_job(self, id: str) -> m.JobInfo:
        return self.api.get_job(id)

    def job_logs(self, id: str) -> m.CommandOutput:
        return self.api.job_logs(id)

    def cancel_job(self, id: str) -> m.JobInfo:
        return self.api.cancel_job(id)

    def start_service(self, name: str, command: str, **options: Unpack[o.StartServiceOptions]) -> m.ServiceInfo:
        """Keeps a command running, across exits and sleeps."""
        return self.api.start_service(name, command, **options)

    def stop_service(self, name: str) -> m.ServiceInfo:
        """It keeps its definition, its log and its URL."""
        return self.api.stop_service(name)

    def resume_service(self, name: str) -> m.ServiceInfo:
        return self.api.resume_service(name)

    def service_logs(self, name: str) -> m.CommandOutput:
        return self.api.service_logs(name)

    def run_code(self, code: str, **options: Unpack[o.RunCodeOptions]) -> m.CellResult:
        """A cell that raises gives a result too, with its `error`."""
        return self.api.run_code(code, **options)

    def search(self, pattern: str, **options: Unpack[o.SearchOptions]) -> m.SearchResult:
        """The lines of text files that match a regular expression."""
        return self.api.search(pattern, **options)

    def delete_file(self, path: str, **options: Unpack[o.DeleteFileOptions]) -> None:
        self.api.delete_file(path, **options)

    def expose_port(self, port: int, **options: Unpack[o.ExposePortOptions]) -> m.Preview:
        return self.api.expose_port(port, **options)

    def create_link(self, port: int, **options: Unpack[o.CreateLinkOptions]) -> m.Link:
        """A URL that lets a browser into a private preview."""
        return self.api.create_link(port, **options)

    def revoke_links(self, port: int) -> None:
        """Signs out every browser too."""
        self.api.revoke_links(port)

    def create_token(self, **options: Unpack[o.CreateTokenOptions]) -> m.Token:
        return self.api.create_token(**options)

    def save(self) -> m.SaveResult:
        return self.api.save()

    def checkpoint(self, name: str | None = None) -> m.NewCheckpoint:
        return self.api.create_checkpoint(name=name)

    def restore(self, checkpoint: str, **options: Unpack[o.RestoreCheckpointOptions]) -> m.RestoreResult:
        """With `paths`, only those. The result's `undo` takes it back."""
        return self.api.restore_checkpoint(checkpoint, **options)

    def diff(self, from_: str, **options: Unpack[o.DiffOptions]) -> m.Diff:
        """Without `to`, the difference up to now."""
        return self.api.diff(from_, **options)


class OwnedSandbox(Sandbox):
    """A sandbox that this program made. As a context manager, it is destroyed at the end of the block."""

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        try:
            self.destroy()
        except SandloftError as error:
            if error.code != "SANDBOX_NOT_FOUND":
                raise
