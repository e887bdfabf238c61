# Made by `npm run generate`. Do not edit it.
"""What the API answers with."""

from dataclasses import dataclass
from datetime import datetime
from typing import Any, Literal


@dataclass(frozen=True, kw_only=True)
class FailureError:
    code: str
    message: str
    """The cause and the remedy."""
    context: dict[str, Any] | None = None
    request_id: str | None = None


@dataclass(frozen=True, kw_only=True)
class Failure:
    error: FailureError


@dataclass(frozen=True, kw_only=True)
class System:
    taken_at: datetime
    expires_at: datetime
    """Each start from it puts this off by 30 days."""


@dataclass(frozen=True, kw_only=True)
class Location:
    site: str | None
    """As the platform names it. `wrangler dev` makes one up."""
    region: str | None
    country: str | None
    round_trip_ms: float
    """Between the object and the container, measured at the start."""


@dataclass(frozen=True, kw_only=True)
class NetworkRule:
    host: str
    methods: list[str] | None = None
    paths: list[str] | None = None
    """Prefixes, in whole segments: "/v1" covers "/v1/a" and not "/v10"."""


@dataclass(frozen=True, kw_only=True)
class Secret:
    value: str | None = None
    """Write-only. Leave it out to keep the one that is stored."""
    hosts: list[str]
    header: str | None = None
    """The one header to fill it into. Unless set: any."""
    always: bool | None = None
    """Set `header` on every request, with no placeholder needed."""


@dataclass(frozen=True, kw_only=True)
class NetworkPolicy:
    allow: list[str | NetworkRule] | None = None
    """Unless set: every public host."""
    deny: list[str | NetworkRule] | None = None
    """Wins over `allow`."""
    secrets: dict[str, Secret] | None = None
    """By the name of the variable that holds the placeholder."""


@dataclass(frozen=True, kw_only=True)
class Attachment:
    name: str
    path: str
    read_only: bool | None = None


@dataclass(frozen=True, kw_only=True)
class MountCredentials:
    access_key_id: str
    secret_access_key: str
    session_token: str | None = None


@dataclass(frozen=True, kw_only=True)
class Mount:
    path: str
    """It must be empty, or not there."""
    bucket: str
    """With `endpoint`, a bucket's name. Without, that of an R2 binding."""
    endpoint: str | None = None
    """A server that speaks S3."""
    region: str | None = None
    """Unless set, as the endpoint suggests."""
    credentials: MountCredentials | None = None
    """Write-only. Leave them out to keep those that are stored."""
    prefix: str | None = None
    """The folder of the bucket to show. Nothing outside it can be reached."""
    read_only: bool | None = None
    copy: bool | None = None
    """Keep a copy in step each second, in place of FUSE."""
    s3fs_options: list[str] | None = None


@dataclass(frozen=True, kw_only=True)
class SandboxInfo:
    id: str
    tenant: str | None = None
    state: Literal["starting", "running", "stopping", "asleep"] | str
    created_at: datetime
    last_active_at: datetime
    sleep_at: datetime | None
    destroy_at: datetime | None
    version: int
    """The latest saved version; 0 before the first."""
    saved_at: datetime | None
    """When that version was taken."""
    next_save_at: datetime | None = None
    """Present while files may have changed. A costly save puts it past "saveEvery"."""
    stored_bytes: int
    unsaved_since: datetime | None = None
    """Present while saves fail."""
    save_error: str | None = None
    over_budget: bool | None = None
    """It has used its `budgetUsd`, and starts again only once that is raised."""
    mount_errors: dict[str, str] | None = None
    """By path, why one of `mounts` is not mounted."""
    system: System | None
    """The platform snapshot that starts begin from."""
    image_outdated: bool | None = None
    """Its container or its system is on an older image. `upgrade` moves it."""
    location: Location | None
    """Of the latest container."""
    persist: list[str]
    """Directories kept in the object's storage until destroy. [] keeps nothing."""
    exclude: list[str]
    """gitignore-style patterns left out of `persist`, relative to each directory."""
    sleep_after: float | str
    """Idle time until save and stop."""
    destroy_after: float | str
    """Idle time until everything is deleted, or "never"."""
    save_every: float | str
    """How often changes are saved while running."""
    expires_at: datetime | None
    """A deadline that activity does not move."""
    on_expire: Literal["destroy", "sleep"] | str
    auto_wake: bool
    """Whether a call wakes a sleeping sandbox."""
    keep_alive: bool
    """Never sleep or be destroyed for idleness while running."""
    image: str | None
    """An image name from wrangler.toml; null is `default`, or else the first."""
    size: Literal["lite", "basic", "standard-1", "standard-2", "standard-3", "standard-4"] | str
    """The instance type."""
    network: Literal["open", "none"] | str | NetworkPolicy
    """What the sandbox may reach. A change to or from "open" restarts the container."""
    keep_system: bool
    """Also keep the rest of the disk across a sleep, by platform snapshot."""
    keep_variables: bool
    """Keep the variables of Python contexts across a sleep."""
    storage_quota: int
    """The most bytes to store, checkpoints included. Over 8 GB needs the bucket."""
    volumes: list[Attachment]
    mounts: list[Mount]
    """Buckets that are mounted at each start. Their files are never saved."""
    budget_usd: float | None
    """At this cost the sandbox is saved and stopped."""
    location_hint: (
        Literal["wnam", "enam", "sam", "weur", "eeur", "apac", "apac-ne", "apac-se", "oc", "afr", "me"] | str | None
    )
    """Where to put the sandbox's object. Best effort, and only when an ID is first used."""
    env: dict[str, str | None]
    """Environment variables. null unsets one."""
    labels: dict[str, str]


@dataclass(frozen=True, kw_only=True)
class SandboxSummary:
    id: str
    tenant: str | None = None
    state: Literal["starting", "running", "stopping", "asleep"] | str
    created_at: datetime
    last_active_at: datetime
    sleep_at: datetime | None
    destroy_at: datetime | None
    expires_at: datetime | None
    """A deadline that activity does not move."""
    stored_bytes: int
    image: str | None
    """An image name from wrangler.toml; null is `default`, or else the first."""
    size: Literal["lite", "basic", "standard-1", "standard-2", "standard-3", "standard-4"] | str
    """The instance type."""
    labels: dict[str, str]
    over_budget: bool | None = None
    """It has used its `budgetUsd`, and starts again only once that is raised."""
    cost_usd: float


@dataclass(frozen=True, kw_only=True)
class ListSandboxesReply:
    sandboxes: list[SandboxSummary]
    cursor: str | None


@dataclass(frozen=True, kw_only=True)
class SandboxEventJob:
    id: str
    status: Literal["running", "exited", "timedOut", "cancelled", "lost"] | str
    """It is "running" until its files are saved. "lost": its container went first."""
    exit_code: int | None = None
    """Absent while it runs, and if it was lost."""


@dataclass(frozen=True, kw_only=True)
class SandboxEvent:
    at: datetime
    type: (
        Literal[
            "created",
            "started",
            "start-failed",
            "saved",
            "save-failed",
            "slept",
            "lost",
            "over-budget",
            "destroyed",
            "restored",
            "snapshot-failed",
            "snapshot-missing",
            "snapshot-renewed",
            "old-agent",
            "upgraded",
            "address-rule",
            "shared-process-ids",
            "volume-missing",
            "mount-failed",
            "left-out",
            "journal-missed",
            "merged",
            "job-ended",
        ]
        | str
    )
    message: str
    job: SandboxEventJob | None = None
    """With "job-ended"."""


@dataclass(frozen=True, kw_only=True)
class EventsReply:
    events: list[SandboxEvent]


@dataclass(frozen=True, kw_only=True)
class ImportReply:
    id: str
    tenant: str | None = None
    state: Literal["starting", "running", "stopping", "asleep"] | str
    created_at: datetime
    last_active_at: datetime
    sleep_at: datetime | None
    destroy_at: datetime | None
    version: int
    """The latest saved version; 0 before the first."""
    saved_at: datetime | None
    """When that version was taken."""
    next_save_at: datetime | None = None
    """Present while files may have changed. A costly save puts it past "saveEvery"."""
    stored_bytes: int
    unsaved_since: datetime | None = None
    """Present while saves fail."""
    save_error: str | None = None
    over_budget: bool | None = None
    """It has used its `budgetUsd`, and starts again only once that is raised."""
    mount_errors: dict[str, str] | None = None
    """By path, why one of `mounts` is not mounted."""
    system: System | None
    """The platform snapshot that starts begin from."""
    image_outdated: bool | None = None
    """Its container or its system is on an older image. `upgrade` moves it."""
    location: Location | None
    """Of the latest container."""
    persist: list[str]
    """Directories kept in the object's storage until destroy. [] keeps nothing."""
    exclude: list[str]
    """gitignore-style patterns left out of `persist`, relative to each directory."""
    sleep_after: float | str
    """Idle time until save and stop."""
    destroy_after: float | str
    """Idle time until everything is deleted, or "never"."""
    save_every: float | str
    """How often changes are saved while running."""
    expires_at: datetime | None
    """A deadline that activity does not move."""
    on_expire: Literal["destroy", "sleep"] | str
    auto_wake: bool
    """Whether a call wakes a sleeping sandbox."""
    keep_alive: bool
    """Never sleep or be destroyed for idleness while running."""
    image: str | None
    """An image name from wrangler.toml; null is `default`, or else the first."""
    size: Literal["lite", "basic", "standard-1", "standard-2", "standard-3", "standard-4"] | str
    """The instance type."""
    network: Literal["open", "none"] | str | NetworkPolicy
    """What the sandbox may reach. A change to or from "open" restarts the container."""
    keep_system: bool
    """Also keep the rest of the disk across a sleep, by platform snapshot."""
    keep_variables: bool
    """Keep the variables of Python contexts across a sleep."""
    storage_quota: int
    """The most bytes to store, checkpoints included. Over 8 GB needs the bucket."""
    volumes: list[Attachment]
    mounts: list[Mount]
    """Buckets that are mounted at each start. Their files are never saved."""
    budget_usd: float | None
    """At this cost the sandbox is saved and stopped."""
    location_hint: (
        Literal["wnam", "enam", "sam", "weur", "eeur", "apac", "apac-ne", "apac-se", "oc", "afr", "me"] | str | None
    )
    """Where to put the sandbox's object. Best effort, and only when an ID is first used."""
    env: dict[str, str | None]
    """Environment variables. null unsets one."""
    labels: dict[str, str]
    left_out: list[str]
    """What the source had, and the file does not."""


@dataclass(frozen=True, kw_only=True)
class Changes:
    added: list[str]
    changed: list[str]
    removed: list[str]
    truncated: bool


@dataclass(frozen=True, kw_only=True)
class ExecResult:
    exit_code: int
    """128 + n after signal n; 124 after a timeout."""
    duration_ms: float
    cpu_ms: float | None = None
    """Of the command and the children that it waited for. In a session, to 10 ms."""
    timed_out: bool
    timeout_ms: int | None = None
    """The timeout that ran out."""
    out_of_memory: bool | None = None
    """It failed, and a process was killed for lack of memory while it ran."""
    cancelled: bool | None = None
    signalled: bool | None = None
    """A background process was ended by a signal that a call sent."""
    shell_exited: bool | None = None
    """The command ended its session's shell."""
    stdout: str
    stderr: str
    stdout_base64: str | None = None
    """The exact bytes, present only where they are not UTF-8."""
    stderr_base64: str | None = None
    """The exact bytes, present only where they are not UTF-8."""
    truncated: bool
    checkpoint: str | None = None
    """The ID of the checkpoint from before the command."""
    changes: Changes | None = None
    changes_error: str | None = None
    """Why the save after the command failed, leaving `changes` unknown."""
    lost_changes: bool | None = None
    """Changes that were not saved may have been lost. It stays until a save or a checkpoint has reported it."""
    job: str | None = None
    """With `jobAfterMs`: the job that it has become. `exitCode` is then -1."""


@dataclass(frozen=True, kw_only=True)
class ProcessInfo:
    id: str
    pid: int
    command: str
    session: str | None = None
    pty: bool | None = None
    annotation: str | None = None
    status: Literal["running", "completed", "failed", "killed"] | str
    started_at: datetime
    ended_at: datetime | None = None
    exit_code: int | None = None
    timed_out: bool | None = None
    out_of_memory: bool | None = None
    """It failed, and a process was killed for lack of memory while it ran."""


@dataclass(frozen=True, kw_only=True)
class CommandEventStart:
    type: Literal["start"]
    pid: int
    process: ProcessInfo | None = None


@dataclass(frozen=True, kw_only=True)
class OutputEvent:
    type: Literal["stdout", "stderr"]
    data: str
    base64: str | None = None
    """The exact bytes, present only where they are not UTF-8."""


@dataclass(frozen=True, kw_only=True)
class CommandEventExit:
    exit_code: int
    """128 + n after signal n; 124 after a timeout."""
    duration_ms: float
    cpu_ms: float | None = None
    """Of the command and the children that it waited for. In a session, to 10 ms."""
    timed_out: bool
    timeout_ms: int | None = None
    """The timeout that ran out."""
    out_of_memory: bool | None = None
    """It failed, and a process was killed for lack of memory while it ran."""
    cancelled: bool | None = None
    signalled: bool | None = None
    """A background process was ended by a signal that a call sent."""
    shell_exited: bool | None = None
    """The command ended its session's shell."""
    type: Literal["exit"]


@dataclass(frozen=True, kw_only=True)
class CommandEventChanges:
    checkpoint: str | None = None
    """The ID of the checkpoint from before the command."""
    changes: Changes | None = None
    changes_error: str | None = None
    """Why the save after the command failed, leaving `changes` unknown."""
    lost_changes: bool | None = None
    """Changes that were not saved may have been lost. It stays until a save or a checkpoint has reported it."""
    type: Literal["changes"]


@dataclass(frozen=True, kw_only=True)
class ErrorEventError:
    code: str
    message: str


@dataclass(frozen=True, kw_only=True)
class ErrorEvent:
    type: Literal["error"]
    error: ErrorEventError


CommandEvent = CommandEventStart | OutputEvent | CommandEventExit | CommandEventChanges


@dataclass(frozen=True, kw_only=True)
class SessionInfo:
    id: str
    cwd: str


@dataclass(frozen=True, kw_only=True)
class ListSessionsReply:
    sessions: list[SessionInfo]


@dataclass(frozen=True, kw_only=True)
class WriteFileReply:
    path: str
    size: int


@dataclass(frozen=True, kw_only=True)
class FileEntryDetails:
    owner: str
    group: str
    attributes: dict[str, str]
    """The `user.*` extended attributes."""
    resolved: str | None = None
    """Where a symlink leads in the end, unless it is broken."""
    target_type: Literal["file", "directory", "symlink", "other"] | str | None = None


@dataclass(frozen=True, kw_only=True)
class FileEntry:
    name: str
    path: str
    type: Literal["file", "directory", "symlink", "other"] | str
    size: int
    mode: int
    """The permission bits."""
    modified_at: datetime
    target: str | None = None
    """Where a symlink points."""
    details: FileEntryDetails | None = None


@dataclass(frozen=True, kw_only=True)
class ListDirectoryReply:
    path: str
    entries: list[FileEntry]


@dataclass(frozen=True, kw_only=True)
class MakeDirectoryReply:
    path: str


@dataclass(frozen=True, kw_only=True)
class WatchEventWatching:
    type: Literal["watching"]
    path: str
    watch_id: str


@dataclass(frozen=True, kw_only=True)
class WatchEventEvent:
    type: Literal["event"]
    event_type: Literal["create", "modify", "delete", "move_from", "move_to", "attrib"] | str
    path: str
    is_directory: bool
    timestamp: datetime


@dataclass(frozen=True, kw_only=True)
class WatchEventStopped:
    type: Literal["stopped"]
    reason: str


WatchEvent = WatchEventWatching | WatchEventEvent | WatchEventStopped


@dataclass(frozen=True, kw_only=True)
class CreateWatcherReply:
    id: str


@dataclass(frozen=True, kw_only=True)
class PollWatcherReply:
    path: str
    events: list[WatchEventEvent]
    stopped: str | None = None


@dataclass(frozen=True, kw_only=True)
class CheckChangesReply:
    status: Literal["unchanged", "changed", "resync"] | str
    version: str
    reason: Literal["expired", "restarted"] | str | None = None


@dataclass(frozen=True, kw_only=True)
class GitCloneReply:
    url: str
    branch: str
    path: str


@dataclass(frozen=True, kw_only=True)
class SearchResultMatches:
    path: str
    line: int
    text: str
    """Its first 1,000 bytes."""


@dataclass(frozen=True, kw_only=True)
class SearchResult:
    path: str
    matches: list[SearchResultMatches]
    truncated: bool
    """There were more matches or files than the limits allow, or time ran out."""
    files: int
    """How many files the path and the globs selected."""


@dataclass(frozen=True, kw_only=True)
class CellError:
    name: str
    message: str
    traceback: list[str]
    line: int | None = None
    """In this cell, from 1."""


@dataclass(frozen=True, kw_only=True)
class Chart:
    type: Literal["line", "scatter", "bar", "pie", "box_and_whisker", "superchart", "unknown"] | str
    title: str | None
    elements: list[dict[str, Any]]
    """Its lines, bars, slices or boxes, or a superchart's charts."""
    x_label: str | None = None
    y_label: str | None = None
    x_unit: str | None = None
    y_unit: str | None = None
    x_ticks: list[float | str] | None = None
    y_ticks: list[float | str] | None = None
    x_tick_labels: list[str] | None = None
    y_tick_labels: list[str] | None = None
    x_scale: str | None = None
    y_scale: str | None = None


@dataclass(frozen=True, kw_only=True)
class Display:
    main: bool
    """It is the value of the last expression."""
    text: str | None = None
    html: str | None = None
    markdown: str | None = None
    svg: str | None = None
    latex: str | None = None
    javascript: str | None = None
    png: str | None = None
    """Base64."""
    jpeg: str | None = None
    """Base64."""
    pdf: str | None = None
    """Base64."""
    json: Any = None
    chart: Chart | None = None
    """What a Matplotlib figure shows."""
    data: dict[str, list[Any]] | None = None
    """A DataFrame's first rows, by column."""
    extra: dict[str, Any] | None = None
    """Other forms, by media type."""
    metadata: dict[str, Any] | None = None


@dataclass(frozen=True, kw_only=True)
class CellResult:
    context: str
    execution_count: int
    duration_ms: float
    error: CellError | None = None
    timed_out: bool
    cancelled: bool | None = None
    truncated: bool
    reset: str | None = None
    """Present if the context lost variables, before or in this cell: which, and why."""
    stdout: str
    stderr: str
    results: list[Display]


@dataclass(frozen=True, kw_only=True)
class CellEventStart:
    type: Literal["start"]
    execution_count: int


@dataclass(frozen=True, kw_only=True)
class CellEventStdout:
    type: Literal["stdout", "stderr"]
    data: str


@dataclass(frozen=True, kw_only=True)
class CellEventResult:
    type: Literal["result"]
    result: Display


@dataclass(frozen=True, kw_only=True)
class CellEventEnd:
    context: str
    execution_count: int
    duration_ms: float
    error: CellError | None = None
    timed_out: bool
    cancelled: bool | None = None
    truncated: bool
    reset: str | None = None
    """Present if the context lost variables, before or in this cell: which, and why."""
    type: Literal["end"]


CellEvent = CellEventStart | CellEventStdout | CellEventResult | CellEventEnd


@dataclass(frozen=True, kw_only=True)
class ContextInfo:
    id: str
    language: str
    cwd: str
    timeout_ms: int | None = None
    keep_variables: bool | None = None
    """For Python: its variables outlast a sleep. Unless set, as the sandbox's setting of this name says."""
    created_at: datetime
    last_used_at: datetime


@dataclass(frozen=True, kw_only=True)
class ListContextsReply:
    contexts: list[ContextInfo]


@dataclass(frozen=True, kw_only=True)
class ListProcessesReply:
    processes: list[ProcessInfo]


@dataclass(frozen=True, kw_only=True)
class KillAllProcessesReply:
    killed: int


@dataclass(frozen=True, kw_only=True)
class ForgetProcessesReply:
    removed: int


@dataclass(frozen=True, kw_only=True)
class CommandOutput:
    stdout: str
    stderr: str
    stdout_base64: str | None = None
    """The exact bytes, present only where they are not UTF-8."""
    stderr_base64: str | None = None
    """The exact bytes, present only where they are not UTF-8."""
    truncated: bool


@dataclass(frozen=True, kw_only=True)
class KillProcessReply:
    id: str
    pid: int
    command: str
    session: str | None = None
    pty: bool | None = None
    annotation: str | None = None
    status: Literal["running", "completed", "failed", "killed"] | str
    started_at: datetime
    ended_at: datetime | None = None
    exit_code: int | None = None
    timed_out: bool | None = None
    out_of_memory: bool | None = None
    """It failed, and a process was killed for lack of memory while it ran."""
    was_running: bool
    """Whether any of its tree was left to signal."""


@dataclass(frozen=True, kw_only=True)
class WaitForProcessReplyMatch:
    captures: list[str | None]
    groups: dict[str, str] | None = None
    index: int


@dataclass(frozen=True, kw_only=True)
class WaitForProcessReply:
    process: ProcessInfo
    line: str | None = None
    match: WaitForProcessReplyMatch | None = None


@dataclass(frozen=True, kw_only=True)
class JobInfo:
    id: str
    command: str
    """Its first 1,000 characters."""
    status: Literal["running", "exited", "timedOut", "cancelled", "lost"] | str
    """It is "running" until its files are saved. "lost": its container went first."""
    exit_code: int | None = None
    """Absent while it runs, and if it was lost."""
    reason: str | None = None
    """Why it did not end by itself."""
    out_of_memory: bool | None = None
    """It failed, and a process was killed for lack of memory while it ran."""
    save_error: str | None = None
    """Why the save after it failed. Its files are then only on the disk."""
    checkpoint: str | None = None
    """The ID of the checkpoint from before it."""
    started_at: datetime
    timeout_at: datetime
    ended_at: datetime | None = None


@dataclass(frozen=True, kw_only=True)
class ListJobsReply:
    jobs: list[JobInfo]


@dataclass(frozen=True, kw_only=True)
class JobEventEnd:
    type: Literal["end"]
    job: JobInfo


JobEvent = OutputEvent | JobEventEnd


@dataclass(frozen=True, kw_only=True)
class ServiceInfoReady:
    port: int | None = None
    """It accepts a connection there. The service's own port unless set."""
    path: str | None = None
    """A GET of this path, on that port, gives a status under 400."""
    command: str | None = None
    """This exits with 0, in the service's `cwd` and `env`."""


@dataclass(frozen=True, kw_only=True)
class ServiceInfo:
    name: str
    command: str
    """Run by bash, and again whenever it ends."""
    port: int | None = None
    """Gets a preview URL that wakes the sandbox. The command sees it as PORT."""
    access: Literal["link", "private"] | str | None = None
    """"link": anyone who has the URL. "private": only with a link from /links, or a token. Unless set, as it was."""
    cwd: str | None = None
    env: dict[str, str | None] | None = None
    """Environment variables. null unsets one."""
    after: list[str] | None = None
    """It starts only once these services are ready."""
    ready: ServiceInfoReady | None = None
    """Unless set, it is ready once its port, if it has one, accepts a connection."""
    stopped: bool | None = None
    """It does not run until it is resumed."""
    status: Literal["waiting", "starting", "running", "restarting", "failing", "stopped"] | str
    """"waiting" for those of `after`; "starting" until `ready` holds; "failing" after three short runs in a row; "stopped" also while the sandbox sleeps."""
    restarts: int
    """Since the container started."""
    exit_code: int | None = None
    """Of the latest run that ended."""
    process: str
    """Its ID under /processes, where its name will do too."""
    url: str | None = None
    """Absent with no port, or where there can be no preview."""


@dataclass(frozen=True, kw_only=True)
class ListServicesReply:
    services: list[ServiceInfo]


@dataclass(frozen=True, kw_only=True)
class Preview:
    url: str
    port: int
    name: str | None = None
    host_header: Literal["public", "localhost"] | str | None = None
    """"localhost" has each request look local, for a server that checks its Host. "public" unless set."""
    access: Literal["link", "private"] | str | None = None
    """"link": anyone who has the URL. "private": only with a link from /links, or a token. Unless set, as it was."""
    closed: bool | None = None
    """The sandbox has slept since. It stays closed until it is exposed again."""


@dataclass(frozen=True, kw_only=True)
class ListPortsReply:
    ports: list[Preview]


@dataclass(frozen=True, kw_only=True)
class Link:
    url: str
    expires_at: datetime


@dataclass(frozen=True, kw_only=True)
class OpenSshReply:
    port: int
    """For `tunnel`."""
    host_key: str
    """The server's public key, which is the same for as long as the sandbox exists."""


@dataclass(frozen=True, kw_only=True)
class EgressEntry:
    at: datetime
    method: str
    host: str
    path: str
    """Without the query."""
    verdict: Literal["allowed", "blocked", "failed"] | str
    status: int
    bytes: int | None
    """Of the response's body. Null while it streams, or where a handler made it."""


@dataclass(frozen=True, kw_only=True)
class EgressLogReply:
    entries: list[EgressEntry]


@dataclass(frozen=True, kw_only=True)
class TemplateInfoSettings:
    persist: list[str] | None = None
    """Directories kept in the object's storage until destroy. [] keeps nothing."""
    exclude: list[str] | None = None
    """gitignore-style patterns left out of `persist`, relative to each directory."""
    sleep_after: float | str | None = None
    """Idle time until save and stop."""
    destroy_after: float | str | None = None
    """Idle time until everything is deleted, or "never"."""
    save_every: float | str | None = None
    """How often changes are saved while running."""
    expires_at: str | float | None = None
    """A deadline that activity does not move: a time, or a duration from now."""
    on_expire: Literal["destroy", "sleep"] | str | None = None
    auto_wake: bool | None = None
    """Whether a call wakes a sleeping sandbox."""
    keep_alive: bool | None = None
    """Never sleep or be destroyed for idleness while running."""
    image: str | None = None
    """An image name from wrangler.toml; null is `default`, or else the first."""
    size: Literal["lite", "basic", "standard-1", "standard-2", "standard-3", "standard-4"] | str | None = None
    """The instance type."""
    network: Literal["open", "none"] | str | NetworkPolicy | None = None
    """What the sandbox may reach. A change to or from "open" restarts the container."""
    keep_system: bool | None = None
    """Also keep the rest of the disk across a sleep, by platform snapshot."""
    keep_variables: bool | None = None
    """Keep the variables of Python contexts across a sleep."""
    storage_quota: int | None = None
    """The most bytes to store, checkpoints included. Over 8 GB needs the bucket."""
    volumes: list[Attachment] | None = None
    mounts: list[Mount] | None = None
    """Buckets that are mounted at each start. Their files are never saved."""
    budget_usd: float | None = None
    """At this cost the sandbox is saved and stopped."""
    location_hint: (
        Literal["wnam", "enam", "sam", "weur", "eeur", "apac", "apac-ne", "apac-se", "oc", "afr", "me"] | str | None
    ) = None
    """Where to put the sandbox's object. Best effort, and only when an ID is first used."""
    env: dict[str, str | None] | None = None
    """Environment variables. null unsets one."""
    labels: dict[str, str] | None = None


@dataclass(frozen=True, kw_only=True)
class TemplateInfoServices:
    name: str
    command: str
    """Run by bash, and again whenever it ends."""
    port: int | None = None
    """Gets a preview URL that wakes the sandbox. The command sees it as PORT."""
    access: Literal["link", "private"] | str | None = None
    """"link": anyone who has the URL. "private": only with a link from /links, or a token. Unless set, as it was."""
    cwd: str | None = None
    env: dict[str, str | None] | None = None
    """Environment variables. null unsets one."""
    after: list[str] | None = None
    """It starts only once these services are ready."""
    ready: ServiceInfoReady | None = None
    """Unless set, it is ready once its port, if it has one, accepts a connection."""
    stopped: bool | None = None
    """It does not run until it is resumed."""


@dataclass(frozen=True, kw_only=True)
class TemplateInfo:
    name: str
    created_at: datetime
    stored_bytes: int
    cost_usd: float
    """Of its storage, so far."""
    version: int
    """The one that `status` is about. Each build has a higher number."""
    status: Literal["building", "ready", "failed"] | str
    error: str | None = None
    """Why the build failed, and at which step."""
    ready_version: int | None
    """The latest good version, which sandboxes are created from."""
    sandbox: str | None = None
    """The one that it was made from."""
    from_: str | None = None
    """The template that its recipe builds on."""
    shared: bool | None = None
    """It is the operator's, and every tenant can create from it."""
    settings: TemplateInfoSettings
    services: list[TemplateInfoServices]
    system: System | None
    """The platform snapshot that starts begin from."""
    left_out: list[str]
    """What its source had, and a sandbox that is made from it will not."""


@dataclass(frozen=True, kw_only=True)
class ListTemplatesReply:
    templates: list[TemplateInfo]
    cursor: str | None
    """Pass it back for the next hundred."""


@dataclass(frozen=True, kw_only=True)
class TemplateLogsReply:
    version: int
    status: Literal["building", "ready", "failed"] | str
    log: str


@dataclass(frozen=True, kw_only=True)
class BuildEventLog:
    type: Literal["log"]
    data: str


@dataclass(frozen=True, kw_only=True)
class BuildEventEnd:
    type: Literal["end"]
    template: TemplateInfo


BuildEvent = BuildEventLog | BuildEventEnd


@dataclass(frozen=True, kw_only=True)
class VolumeInfo:
    name: str
    created_at: datetime
    stored_bytes: int
    cost_usd: float
    """Of its storage, so far."""
    version: int
    writer: str | None
    """The sandbox that has it attached for writing."""


@dataclass(frozen=True, kw_only=True)
class ListVolumesReply:
    volumes: list[VolumeInfo]
    cursor: str | None
    """Pass it back for the next hundred."""


@dataclass(frozen=True, kw_only=True)
class RefreshVolumeReply:
    version: int


@dataclass(frozen=True, kw_only=True)
class LeftOut:
    count: int
    paths: list[str]
    """The first 100."""


@dataclass(frozen=True, kw_only=True)
class SaveResult:
    version: int
    stored_bytes: int
    uploaded_bytes: int
    files_read: int
    """How many files had to be read."""
    paused_ms: float | None = None
    """For how long programs that were writing had to be paused."""
    left_out: LeftOut | None = None
    """What could not be saved or written, such as a path of over 4,095 bytes. All the rest was."""
    lost_changes: bool | None = None
    """Changes that were not saved may have been lost. It stays until a save or a checkpoint has reported it."""


@dataclass(frozen=True, kw_only=True)
class NewCheckpoint:
    id: str
    name: str | None = None
    kind: Literal["manual", "exec", "undo"] | str
    """Asked for, taken before a command or after a job, or taken before a restore or a merge."""
    note: str | None = None
    """What its maker said of it."""
    version: int
    created_at: datetime
    stored_bytes: int
    uploaded_bytes: int
    files_read: int
    """How many files had to be read."""
    paused_ms: float | None = None
    """For how long programs that were writing had to be paused."""
    left_out: LeftOut | None = None
    """What could not be saved or written, such as a path of over 4,095 bytes. All the rest was."""
    lost_changes: bool | None = None
    """Changes that were not saved may have been lost. It stays until a save or a checkpoint has reported it."""


@dataclass(frozen=True, kw_only=True)
class Checkpoint:
    id: str
    name: str | None = None
    kind: Literal["manual", "exec", "undo"] | str
    """Asked for, taken before a command or after a job, or taken before a restore or a merge."""
    note: str | None = None
    """What its maker said of it."""
    version: int
    created_at: datetime


@dataclass(frozen=True, kw_only=True)
class ListCheckpointsReply:
    checkpoints: list[Checkpoint]


@dataclass(frozen=True, kw_only=True)
class RestoreResultStoppedService:
    kind: Literal["service"]
    name: str


@dataclass(frozen=True, kw_only=True)
class RestoreResultStoppedCmd:
    kind: Literal["cmd"]


@dataclass(frozen=True, kw_only=True)
class RestoreResultStoppedProcess:
    kind: Literal["process"]
    pid: int
    command: str
    path: str


@dataclass(frozen=True, kw_only=True)
class RestoreResult:
    restored: Checkpoint
    undo: Checkpoint
    """The state just before the restore."""
    stopped: list[RestoreResultStoppedService | RestoreResultStoppedCmd | RestoreResultStoppedProcess]
    left_out: LeftOut | None = None
    """What could not be saved or written, such as a path of over 4,095 bytes. All the rest was."""
    lost_changes: bool | None = None
    """Changes that were not saved may have been lost. It stays until a save or a checkpoint has reported it."""


@dataclass(frozen=True, kw_only=True)
class DiffCounts:
    added: int
    changed: int
    removed: int
    ignored: int
    """Left out by `gitignore` or `exclude`."""


@dataclass(frozen=True, kw_only=True)
class Diff:
    added: list[str]
    changed: list[str]
    removed: list[str]
    truncated: bool
    counts: DiffCounts
    """Of all pages together."""
    ignored_in: list[str] | None = None
    """The first ten files or directories that hold what was left out."""
    cursor: str | None = None
    """Present if `truncated`. Give `to` as well, for pages of one state."""
    lost_changes: bool | None = None
    """Changes that were not saved may have been lost. It stays until a save or a checkpoint has reported it."""


@dataclass(frozen=True, kw_only=True)
class MergeResultChanges:
    added: list[str]
    changed: list[str]
    removed: list[str]
    truncated: bool
    counts: DiffCounts
    """Of all pages together."""
    ignored_in: list[str] | None = None
    """The first ten files or directories that hold what was left out."""
    cursor: str | None = None
    """Present if `truncated`. Give `to` as well, for pages of one state."""


@dataclass(frozen=True, kw_only=True)
class MergeResult:
    changes: MergeResultChanges
    undo: Checkpoint
    """The state just before the merge."""
    stopped: list[RestoreResultStoppedService | RestoreResultStoppedCmd | RestoreResultStoppedProcess]
    left_out: LeftOut | None = None
    """What could not be saved or written, such as a path of over 4,095 bytes. All the rest was."""
    lost_changes: bool | None = None
    """This sandbox or the fork has lost changes, and no save has reported it."""


@dataclass(frozen=True, kw_only=True)
class ForkReply:
    id: str
    tenant: str | None = None
    state: Literal["starting", "running", "stopping", "asleep"] | str
    created_at: datetime
    last_active_at: datetime
    sleep_at: datetime | None
    destroy_at: datetime | None
    version: int
    """The latest saved version; 0 before the first."""
    saved_at: datetime | None
    """When that version was taken."""
    next_save_at: datetime | None = None
    """Present while files may have changed. A costly save puts it past "saveEvery"."""
    stored_bytes: int
    unsaved_since: datetime | None = None
    """Present while saves fail."""
    save_error: str | None = None
    over_budget: bool | None = None
    """It has used its `budgetUsd`, and starts again only once that is raised."""
    mount_errors: dict[str, str] | None = None
    """By path, why one of `mounts` is not mounted."""
    system: System | None
    """The platform snapshot that starts begin from."""
    image_outdated: bool | None = None
    """Its container or its system is on an older image. `upgrade` moves it."""
    location: Location | None
    """Of the latest container."""
    persist: list[str]
    """Directories kept in the object's storage until destroy. [] keeps nothing."""
    exclude: list[str]
    """gitignore-style patterns left out of `persist`, relative to each directory."""
    sleep_after: float | str
    """Idle time until save and stop."""
    destroy_after: float | str
    """Idle time until everything is deleted, or "never"."""
    save_every: float | str
    """How often changes are saved while running."""
    expires_at: datetime | None
    """A deadline that activity does not move."""
    on_expire: Literal["destroy", "sleep"] | str
    auto_wake: bool
    """Whether a call wakes a sleeping sandbox."""
    keep_alive: bool
    """Never sleep or be destroyed for idleness while running."""
    image: str | None
    """An image name from wrangler.toml; null is `default`, or else the first."""
    size: Literal["lite", "basic", "standard-1", "standard-2", "standard-3", "standard-4"] | str
    """The instance type."""
    network: Literal["open", "none"] | str | NetworkPolicy
    """What the sandbox may reach. A change to or from "open" restarts the container."""
    keep_system: bool
    """Also keep the rest of the disk across a sleep, by platform snapshot."""
    keep_variables: bool
    """Keep the variables of Python contexts across a sleep."""
    storage_quota: int
    """The most bytes to store, checkpoints included. Over 8 GB needs the bucket."""
    volumes: list[Attachment]
    mounts: list[Mount]
    """Buckets that are mounted at each start. Their files are never saved."""
    budget_usd: float | None
    """At this cost the sandbox is saved and stopped."""
    location_hint: (
        Literal["wnam", "enam", "sam", "weur", "eeur", "apac", "apac-ne", "apac-se", "oc", "afr", "me"] | str | None
    )
    """Where to put the sandbox's object. Best effort, and only when an ID is first used."""
    env: dict[str, str | None]
    """Environment variables. null unsets one."""
    labels: dict[str, str]
    lost_changes: bool | None = None
    """The source has lost changes, and no save has reported it."""


@dataclass(frozen=True, kw_only=True)
class VerifyReply:
    ok: bool
    versions: int
    chunks: int
    problems: list[str]


@dataclass(frozen=True, kw_only=True)
class Token:
    id: str
    """As the audit trail names it."""
    token: str
    scopes: list[Literal["read", "write", "exec", "ports"] | str]
    expires_at: datetime


@dataclass(frozen=True, kw_only=True)
class TenantInfo:
    max_running: int | None
    """Unless set, half of the deployment's. It never gets the last place."""
    monthly_budget_usd: float | None
    id: str
    status: Literal["active", "deleting"] | str
    created_at: datetime
    running: int
    month_usd: float
    """Its cost in this calendar month, in UTC."""


@dataclass(frozen=True, kw_only=True)
class ListTenantsReply:
    tenants: list[TenantInfo]
    cursor: str | None
    """Pass it back for the next hundred."""


@dataclass(frozen=True, kw_only=True)
class NewKey:
    id: str
    name: str | None = None
    scopes: list[Literal["read", "write", "exec", "ports", "manage"] | str]
    created_at: datetime
    expires_at: datetime | None
    key: str


@dataclass(frozen=True, kw_only=True)
class KeyInfo:
    id: str
    name: str | None = None
    scopes: list[Literal["read", "write", "exec", "ports", "manage"] | str]
    created_at: datetime
    expires_at: datetime | None


@dataclass(frozen=True, kw_only=True)
class ListKeysReply:
    keys: list[KeyInfo]
    cursor: str | None
    """Pass it back for the next hundred."""


@dataclass(frozen=True, kw_only=True)
class AuditEntry:
    at: datetime
    key_id: str
    """A key's or a token's ID, "operator_…" for one of the operator's keys, or "worker"."""
    tenant: str | None = None
    sandbox: str | None
    operation: str
    """As /docs names it."""
    detail: dict[str, Any]
    error: str | None = None
    """The code that it failed with."""
    request_id: str | None = None


@dataclass(frozen=True, kw_only=True)
class AuditReply:
    entries: list[AuditEntry]
    cursor: str | None


@dataclass(frozen=True, kw_only=True)
class Destroyed:
    id: str
    tenant: str | None = None
    created_at: datetime
    destroyed_at: datetime
    labels: dict[str, str]
    cost_usd: float
    running_seconds: float
    events: list[SandboxEvent]
    """The last 50, oldest first."""


@dataclass(frozen=True, kw_only=True)
class SandboxUsageItems:
    quantity: float
    unit: str
    price_usd: float
    cost_usd: float


@dataclass(frozen=True, kw_only=True)
class SandboxUsage:
    cost_usd: float
    running_seconds: float
    cpu_seconds: float
    items: dict[str, SandboxUsageItems]
    note: str
    stored_bytes: int
    object_bytes: int
    """What is in its own object, priced as `storage`."""
    bucket_bytes: int
    """The packs that it is the oldest holder of, priced as `bucket`."""
    budget_usd: float | None


@dataclass(frozen=True, kw_only=True)
class MetricsSamples:
    at: datetime
    cpu_seconds: float
    """Since the container started."""
    cpu_percent: float
    """Of one core, since the sample before."""
    memory_bytes: float
    cache_bytes: float
    disk_bytes: float
    cost_usd: float


@dataclass(frozen=True, kw_only=True)
class Metrics:
    vcpu: float
    memory_total_bytes: float
    disk_total_bytes: float
    samples: list[MetricsSamples]
    """Oldest first. None while the sandbox sleeps."""


@dataclass(frozen=True, kw_only=True)
class FleetUsageDays:
    cost_usd: float
    running_seconds: float
    cpu_seconds: float
    day: str


@dataclass(frozen=True, kw_only=True)
class FleetUsageLabels:
    cost_usd: float
    running_seconds: float
    cpu_seconds: float
    key: str
    value: str


@dataclass(frozen=True, kw_only=True)
class FleetUsageMonth:
    cost_usd: float
    budget_usd: float | None


@dataclass(frozen=True, kw_only=True)
class FleetUsage:
    cost_usd: float
    running_seconds: float
    cpu_seconds: float
    items: dict[str, SandboxUsageItems]
    note: str
    from_: str
    to: str
    days: list[FleetUsageDays]
    labels: list[FleetUsageLabels]
    """The 1,000 dearest."""
    month: FleetUsageMonth
    """This calendar month, in UTC."""


@dataclass(frozen=True, kw_only=True)
class Pool:
    size: int
    ready: int


@dataclass(frozen=True, kw_only=True)
class GetConfigReplyWarnings:
    check: str
    message: str


@dataclass(frozen=True, kw_only=True)
class GetConfigReply:
    warnings: list[GetConfigReplyWarnings]
