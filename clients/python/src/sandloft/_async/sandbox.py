import secrets
from collections.abc import AsyncGenerator, Callable, Sequence
from contextlib import suppress
from typing import Any, Self, Unpack

import httpx

from .. import models as m
from .. import options as o
from .._results import ExecResult
from .._wire import Connection, SandloftError, call_of
from .api import AsyncSandboxApi
from .transport import AsyncContent, parts_of

# Well inside the time after which a proxy gives up on a silent reply.
JOB_WAIT_MS = 25_000

Command = str | Sequence[str]


def program(command: Command, options: Any) -> Any:
    return {"command" if isinstance(command, str) else "argv": command, **options}


class AsyncSandbox:
    """One sandbox. `api` has every operation, by its name in /docs."""

    def __init__(self, http: httpx.AsyncClient, connection: Connection, id: str) -> None:
        self.id, self._http, self._connection = id, http, connection
        self.api = AsyncSandboxApi(http, connection, id)

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {self.id}>"

    async def exec(
        self, command: Command, /, *, input: bytes | None = None, **options: Unpack[o.ExecOptions]
    ) -> ExecResult:
        """A string is run by bash, and a list with no shell. One that fails gives a result too. `input` is stdin as bytes."""
        return ExecResult(**vars(await self.api.exec(body=input, **program(command, options))))

    def stream(
        self, command: Command, /, *, input: bytes | None = None, **options: Unpack[o.ExecOptions]
    ) -> AsyncGenerator[m.CommandEvent, None]:
        """A command's events, as they come. Closing the iterator kills it."""
        return self.api.exec_events(body=input, **program(command, options))

    async def start_process(self, command: Command, /, **options: Unpack[o.StartProcessOptions]) -> m.ProcessInfo:
        return await self.api.start_process(**program(command, options))

    def logs(self, id: str) -> AsyncGenerator[m.CommandEvent, None]:
        """A background process's output so far, and then what follows until it ends."""
        return self.api.process_logs_events(id)

    async def start_job(self, command: Command, /, **options: Unpack[o.StartJobOptions]) -> m.JobInfo:
        """A command that goes on without this program, and keeps the sandbox awake until it ends."""
        return await self.api.start_job(**program(command, options))

    async def list_jobs(self) -> list[m.JobInfo]:
        return (await self.api.list_jobs()).jobs

    async def wait_for_job(self, id: str) -> m.JobInfo:
        """Returns once it has ended, in any way, and its files are saved."""
        while (job := await self.api.get_job(id, wait_ms=JOB_WAIT_MS)).status == "running":
            pass
        return job

    def follow_job(self, id: str) -> AsyncGenerator[m.JobEvent, None]:
        """A job's output so far, what follows, and its end. Closing the iterator leaves it running."""
        return self.api.job_logs_events(id)

    def stream_code(self, code: str, **options: Unpack[o.RunCodeOptions]) -> AsyncGenerator[m.CellEvent, None]:
        """A cell's events, as they come. Closing the iterator interrupts it."""
        return self.api.run_code_events(code, **options)

    def download(self, path: str, **options: Unpack[o.ReadFileOptions]) -> AsyncGenerator[bytes, None]:
        """A file of any size, in pieces."""
        return self.api.read_file(path, **options)

    async def read_file(self, path: str, **options: Unpack[o.ReadFileOptions]) -> bytes:
        return b"".join([piece async for piece in self.download(path, **options)])

    async def read_text(self, path: str, **options: Unpack[o.ReadFileOptions]) -> str:
        return (await self.read_file(path, **options)).decode(errors="replace")

    async def write_file(
        self,
        path: str,
        content: AsyncContent,
        *,
        on_progress: Callable[[int], object] | None = None,
        **options: Unpack[o.WriteFileOptions],
    ) -> m.WriteFileReply:
        """Text, bytes, an open file or an iterator, of any size. A large one goes in parts, and appears only when it is whole."""
        upload = secrets.token_hex(8)
        async for part, offset, more in parts_of(content):
            if more or offset:
                options.update({"upload": upload, "offset": offset, "more": more})
            written = await self.api.write_file(path, body=part, **options)
            if on_progress:
                on_progress(offset + len(part))
        return written

    async def write_archive(
        self,
        path: str,
        tar: AsyncContent,
        *,
        replace: bool | None = None,
        on_progress: Callable[[int], object] | None = None,
    ) -> None:
        """Unpacks a tar file of any size into a directory."""
        staged = f"/tmp/sandloft-upload-{secrets.token_hex(6)}.tar"
        await self.write_file(staged, tar, on_progress=on_progress)
        try:
            await self.api.write_archive(path, replace=replace, from_=staged)
        finally:
            with suppress(SandloftError):
                await self.api.delete_file(staged)

    def read_archive(self, path: str, **options: Unpack[o.ReadArchiveOptions]) -> AsyncGenerator[bytes, None]:
        """A directory as a tar file, in pieces."""
        return self.api.read_archive(path, **options)

    async def list_files(self, path: str = ".", **options: Unpack[o.ListDirectoryOptions]) -> list[m.FileEntry]:
        return (await self.api.list_directory(path, **options)).entries

    def watch(self, path: str, **options: Unpack[o.WatchOptions]) -> AsyncGenerator[m.WatchEvent, None]:
        """The changes under a directory. The first event says that the watch is live."""
        return self.api.watch_events(path, **options)

    async def socket_url(self, *, port: int | None = None, **terminal: Unpack[o.TerminalOptions]) -> str:
        """The address of a tunnel to `port`, or else of a terminal, with a token that can open it within a minute."""
        token = (await self.create_token(scopes=["exec" if port is None else "ports"], expires_in=60)).token
        call = call_of(
            "terminal" if port is None else "tunnel", self.id, {**terminal, "port": port, "token": token}, None, {}
        )
        return "ws" + self._connection.url.removeprefix("http") + call.path

    async def patch(self, from_: str, **options: Unpack[o.DiffOptions]) -> str:
        """The same as `diff`, as text for `git apply`."""
        options["format"] = "patch"
        return b"".join([piece async for piece in self.api.diff_download(from_, **options)]).decode()

    async def merge(self, fork: "str | AsyncSandbox", **options: Unpack[o.MergeOptions]) -> m.MergeResult:
        """Brings in what a fork of this sandbox has changed. A conflict raises MERGE_CONFLICT, and changes nothing."""
        return await self.api.merge(fork if isinstance(fork, str) else fork.id, **options)

    async def fork(self, **options: Unpack[o.ForkOptions]) -> "AsyncOwnedSandbox":
        return AsyncOwnedSandbox(self._http, self._connection, (await self.api.fork(**options)).id)

    async def info(self) -> m.SandboxInfo:
        """Wakes nothing."""
        return await self.api.info()

    async def update(self, **settings: Unpack[o.UpdateOptions]) -> m.SandboxInfo:
        """Each setting that is given is replaced whole."""
        return await self.api.update(**settings)

    async def sleep(self) -> m.SandboxInfo:
        """Saves, and stops the container."""
        return await self.api.sleep()

    async def wake(self) -> m.SandboxInfo:
        return await self.api.wake()

    async def upgrade(self) -> m.SandboxInfo:
        """Moves to the present image. What was installed outside `persist` goes, and processes end."""
        return await self.api.upgrade()

    async def destroy(self) -> None:
        await self.api.destroy()

    async def usage(self) -> m.SandboxUsage:
        return await self.api.usage()

    async def get_job(self, id: str) -> m.JobInfo:
        return await self.api.get_job(id)

    async def job_logs(self, id: str) -> m.CommandOutput:
        return await self.api.job_logs(id)

    async def cancel_job(self, id: str) -> m.JobInfo:
        return await self.api.cancel_job(id)

    async def start_service(self, name: str, command: str, **options: Unpack[o.StartServiceOptions]) -> m.ServiceInfo:
        """Keeps a command running, across exits and sleeps."""
        return await self.api.start_service(name, command, **options)

    async def stop_service(self, name: str) -> m.ServiceInfo:
        """It keeps its definition, its log and its URL."""
        return await self.api.stop_service(name)

    async def resume_service(self, name: str) -> m.ServiceInfo:
        return await self.api.resume_service(name)

    async def service_logs(self, name: str) -> m.CommandOutput:
        return await self.api.service_logs(name)

    async def run_code(self, code: str, **options: Unpack[o.RunCodeOptions]) -> m.CellResult:
        """A cell that raises gives a result too, with its `error`."""
        return await self.api.run_code(code, **options)

    async def search(self, pattern: str, **options: Unpack[o.SearchOptions]) -> m.SearchResult:
        """The lines of text files that match a regular expression."""
        return await self.api.search(pattern, **options)

    async def delete_file(self, path: str, **options: Unpack[o.DeleteFileOptions]) -> None:
        await self.api.delete_file(path, **options)

    async def expose_port(self, port: int, **options: Unpack[o.ExposePortOptions]) -> m.Preview:
        return await self.api.expose_port(port, **options)

    async def create_link(self, port: int, **options: Unpack[o.CreateLinkOptions]) -> m.Link:
        """A URL that lets a browser into a private preview."""
        return await self.api.create_link(port, **options)

    async def revoke_links(self, port: int) -> None:
        """Signs out every browser too."""
        await self.api.revoke_links(port)

    async def create_token(self, **options: Unpack[o.CreateTokenOptions]) -> m.Token:
        return await self.api.create_token(**options)

    async def save(self) -> m.SaveResult:
        return await self.api.save()

    async def checkpoint(self, name: str | None = None) -> m.NewCheckpoint:
        return await self.api.create_checkpoint(name=name)

    async def restore(self, checkpoint: str, **options: Unpack[o.RestoreCheckpointOptions]) -> m.RestoreResult:
        """With `paths`, only those. The result's `undo` takes it back."""
        return await self.api.restore_checkpoint(checkpoint, **options)

    async def diff(self, from_: str, **options: Unpack[o.DiffOptions]) -> m.Diff:
        """Without `to`, the difference up to now."""
        return await self.api.diff(from_, **options)


class AsyncOwnedSandbox(AsyncSandbox):
    """A sandbox that this program made. As a context manager, it is destroyed at the end of the block."""

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        try:
            await self.destroy()
        except SandloftError as error:
            if error.code != "SANDBOX_NOT_FOUND":
                raise
