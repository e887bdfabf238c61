# Made by `npm run generate`. Do not edit it.
"""What the API takes. None leaves an option out, unless the API gives null a meaning there."""

from collections.abc import Mapping, Sequence
from datetime import datetime
from typing import Literal, Required, TypedDict


class NetworkRuleInput(TypedDict, total=False):
    host: Required[str]
    methods: Sequence[str] | None
    paths: Sequence[str] | None
    """Prefixes, in whole segments: "/v1" covers "/v1/a" and not "/v10"."""


class SecretInput(TypedDict, total=False):
    value: str | None
    """Write-only. Leave it out to keep the one that is stored."""
    hosts: Required[Sequence[str]]
    header: str | None
    """The one header to fill it into. Unless set: any."""
    always: bool | None
    """Set `header` on every request, with no placeholder needed."""


class NetworkPolicyInput(TypedDict, total=False):
    allow: Sequence[str | NetworkRuleInput] | None
    """Unless set: every public host."""
    deny: Sequence[str | NetworkRuleInput] | None
    """Wins over `allow`."""
    secrets: Mapping[str, SecretInput] | None
    """By the name of the variable that holds the placeholder."""


class AttachmentInput(TypedDict, total=False):
    name: Required[str]
    path: Required[str]
    read_only: bool | None


class CredentialsInput(TypedDict, total=False):
    access_key_id: Required[str]
    secret_access_key: Required[str]
    session_token: str | None


class MountInput(TypedDict, total=False):
    path: Required[str]
    """It must be empty, or not there."""
    bucket: Required[str]
    """With `endpoint`, a bucket's name. Without, that of an R2 binding."""
    endpoint: str | None
    """A server that speaks S3."""
    region: str | None
    """Unless set, as the endpoint suggests."""
    credentials: CredentialsInput | None
    """Write-only. Leave them out to keep those that are stored."""
    prefix: str | None
    """The folder of the bucket to show. Nothing outside it can be reached."""
    read_only: bool | None
    copy: bool | None
    """Keep a copy in step each second, in place of FUSE."""
    s3fs_options: Sequence[str] | None


class StartProcessRequestPty(TypedDict, total=False):
    cols: Required[int]
    rows: Required[int]


class WaitForProcessRequestLog(TypedDict, total=False):
    source: Required[str]
    flags: str | None


class WaitForProcessRequestPortStatus(TypedDict, total=False):
    min: Required[int]
    max: Required[int]


class WaitForProcessRequestPort(TypedDict, total=False):
    port: Required[int]
    mode: Literal["http", "tcp"] | None
    path: str | None
    status: WaitForProcessRequestPortStatus | None
    interval_ms: int | None


class StartServiceRequestReady(TypedDict, total=False):
    port: int | None
    """It accepts a connection there. The service's own port unless set."""
    path: str | None
    """A GET of this path, on that port, gives a status under 400."""
    command: str | None
    """This exits with 0, in the service's `cwd` and `env`."""


class StepInputCopy(TypedDict, total=False):
    to: Required[str]
    """The file or, for an archive, the directory."""
    name: str | None
    """If `to` turns out to be a directory, the file goes in it under this name."""
    text: str | None
    base64: str | None
    archive: str | None
    """A tar file, plain or gzipped."""
    mode: str | None
    owner: str | None
    """As chown takes it. root unless set."""


class StepInput(TypedDict, total=False):
    run: str | Sequence[str] | None
    """A command for bash, or a program and its arguments."""
    with_: Mapping[str, str | None] | None
    """Variables for this `run` alone. The log does not show them."""
    copy: StepInputCopy | None
    env: Mapping[str, str | None] | None
    """For the later steps, and for every sandbox."""
    expand: bool | None
    """In `env`, $NAME and its form with braces stand for a variable's value, and $$ for $."""
    workdir: str | None
    """For the later steps. It is made if it is not there."""
    user: str | None
    """For the later steps."""


class ServiceInput(TypedDict, total=False):
    name: Required[str]
    command: Required[str]
    """Run by bash, and again whenever it ends."""
    port: int | None
    """Gets a preview URL that wakes the sandbox. The command sees it as PORT."""
    access: Literal["link", "private"] | None
    """"link": anyone who has the URL. "private": only with a link from /links, or a token. Unless set, as it was."""
    cwd: str | None
    env: Mapping[str, str | None] | None
    """Environment variables. null unsets one."""
    after: Sequence[str] | None
    """It starts only once these services are ready."""
    ready: StartServiceRequestReady | None
    """Unless set, it is ready once its port, if it has one, accepts a connection."""
    stopped: bool | None
    """It does not run until it is resumed."""


class CreateOptions(TypedDict, total=False):
    persist: Sequence[str] | None
    """Directories kept in the object's storage until destroy. [] keeps nothing."""
    exclude: Sequence[str] | None
    """gitignore-style patterns left out of `persist`, relative to each directory."""
    sleep_after: float | str | None
    """Idle time until save and stop."""
    destroy_after: float | str | None
    """Idle time until everything is deleted, or "never"."""
    save_every: float | str | None
    """How often changes are saved while running."""
    expires_at: datetime | str | float | None
    """A deadline that activity does not move: a time, or a duration from now."""
    on_expire: Literal["destroy", "sleep"] | None
    auto_wake: bool | None
    """Whether a call wakes a sleeping sandbox."""
    keep_alive: bool | None
    """Never sleep or be destroyed for idleness while running."""
    image: str | None
    """An image name from wrangler.toml; null is `default`, or else the first."""
    size: Literal["lite", "basic", "standard-1", "standard-2", "standard-3", "standard-4"] | None
    """The instance type."""
    network: Literal["open", "none"] | NetworkPolicyInput | None
    """What the sandbox may reach. A change to or from "open" restarts the container."""
    keep_system: bool | None
    """Also keep the rest of the disk across a sleep, by platform snapshot."""
    keep_variables: bool | None
    """Keep the variables of Python contexts across a sleep."""
    storage_quota: int | None
    """The most bytes to store, checkpoints included. Over 8 GB needs the bucket."""
    volumes: Sequence[AttachmentInput] | None
    mounts: Sequence[MountInput] | None
    """Buckets that are mounted at each start. Their files are never saved."""
    budget_usd: float | None
    """At this cost the sandbox is saved and stopped."""
    location_hint: (
        Literal["wnam", "enam", "sam", "weur", "eeur", "apac", "apac-ne", "apac-se", "oc", "afr", "me"] | None
    )
    """Where to put the sandbox's object. Best effort, and only when an ID is first used."""
    env: Mapping[str, str | None] | None
    """Environment variables. null unsets one."""
    labels: Mapping[str, str] | None
    id: str | None
    from_: str | None
    """A template."""
    files_only: bool | None
    """With `from`: do without the template's system, as when its snapshot is gone."""


class ListSandboxesOptions(TypedDict, total=False):
    own: bool | None
    """For the operator: leave out the tenants' sandboxes."""
    state: Sequence[Literal["starting", "running", "stopping", "asleep"]] | None
    label: Sequence[str] | None
    """`key=value` (or `key:value`), or a bare key. Repeat it to require several."""
    search: str | None
    """Only those with this text in the ID or in a label's `key=value`, in any case."""
    sort: Literal["lastActiveAt", "costUsd", "storedBytes", "id"] | None
    """The highest first, or by ID from A. A change between two pages can make one come twice or not at all."""
    cursor: str | None
    limit: int | None
    """100 unless set."""


class UpdateOptions(TypedDict, total=False):
    persist: Sequence[str] | None
    """Directories kept in the object's storage until destroy. [] keeps nothing."""
    exclude: Sequence[str] | None
    """gitignore-style patterns left out of `persist`, relative to each directory."""
    sleep_after: float | str | None
    """Idle time until save and stop."""
    destroy_after: float | str | None
    """Idle time until everything is deleted, or "never"."""
    save_every: float | str | None
    """How often changes are saved while running."""
    expires_at: datetime | str | float | None
    """A deadline that activity does not move: a time, or a duration from now."""
    on_expire: Literal["destroy", "sleep"] | None
    auto_wake: bool | None
    """Whether a call wakes a sleeping sandbox."""
    keep_alive: bool | None
    """Never sleep or be destroyed for idleness while running."""
    image: str | None
    """An image name from wrangler.toml; null is `default`, or else the first."""
    size: Literal["lite", "basic", "standard-1", "standard-2", "standard-3", "standard-4"] | None
    """The instance type."""
    network: Literal["open", "none"] | NetworkPolicyInput | None
    """What the sandbox may reach. A change to or from "open" restarts the container."""
    keep_system: bool | None
    """Also keep the rest of the disk across a sleep, by platform snapshot."""
    keep_variables: bool | None
    """Keep the variables of Python contexts across a sleep."""
    storage_quota: int | None
    """The most bytes to store, checkpoints included. Over 8 GB needs the bucket."""
    volumes: Sequence[AttachmentInput] | None
    mounts: Sequence[MountInput] | None
    """Buckets that are mounted at each start. Their files are never saved."""
    budget_usd: float | None
    """At this cost the sandbox is saved and stopped."""
    location_hint: (
        Literal["wnam", "enam", "sam", "weur", "eeur", "apac", "apac-ne", "apac-se", "oc", "afr", "me"] | None
    )
    """Where to put the sandbox's object. Best effort, and only when an ID is first used."""
    env: Mapping[str, str | None] | None
    """Environment variables. null unsets one."""
    labels: Mapping[str, str] | None


class ImportOptions(TypedDict, total=False):
    upload: str | None
    """For a file that comes in parts: a name of your choice, the same in each."""
    offset: int | None
    """Where in the file this part begins. A part may be sent again."""
    more: bool | None
    """Another part follows, within two minutes. The reply is then 204."""
    image: str | None
    """In place of the one that the file names."""
    storage_quota: int | None
    """Likewise."""


class ExecOptions(TypedDict, total=False):
    command: str | None
    """Run by bash."""
    argv: Sequence[str] | None
    """A program and its arguments, run with no shell."""
    cwd: str | None
    env: Mapping[str, str | None] | None
    """Environment variables. null unsets one."""
    stdin: str | None
    """Without it, or a raw body, stdin is empty."""
    timeout_ms: int | None
    """Then the command's whole process tree is killed."""
    session: str | None
    """A lasting shell, made on first use. Without it, a fresh one."""
    user: str | None
    """Run as this user, from its home. Without it, as root. Not in a session."""
    id: str | None
    """A name of your choice, by which the command can be cancelled."""
    max_output_bytes: int | None
    """The cap of a buffered result."""
    checkpoint: bool | None
    """Take a checkpoint first, and report what the command changed."""
    job_after_ms: int | None
    """If it still runs after this long, it goes on as a job, and the reply is a 202 with its output so far."""
    on_shell_exit: Literal["resume", "reset"] | None
    """After `exit`, a session goes on with its state (the default) or begins again."""


class CreateSessionOptions(TypedDict, total=False):
    id: str | None
    cwd: str | None
    env: Mapping[str, str | None] | None
    """Environment variables. null unsets one."""
    timeout_ms: int | None
    """For each command that sets none."""


class TerminalOptions(TypedDict, total=False):
    session: str | None
    cols: int | None
    rows: int | None
    shell: str | None


class ReadFileOptions(TypedDict, total=False):
    session: str | None
    """Resolve a relative path against this session's directory, not /workspace."""
    user: str | None
    """Resolve a relative path, or "~", against this user's home. What is made belongs to that user."""
    checkpoint: str | None
    """Read this checkpoint, not the present."""


class WriteFileOptions(TypedDict, total=False):
    session: str | None
    """Resolve a relative path against this session's directory, not /workspace."""
    user: str | None
    """Resolve a relative path, or "~", against this user's home. What is made belongs to that user."""
    mode: str | None
    attributes: str | None
    """The file's `user.*` extended attributes. Unless set, it keeps those that it has."""
    if_sha256: str | None
    """Write only if the file still has this content, which may be at most 8 MiB."""
    upload: str | None
    """For a file in parts: a name of your choice, the same for each."""
    offset: int | None
    """Where this part begins."""
    more: bool | None
    """More parts follow. The file appears with the last."""


class DeleteFileOptions(TypedDict, total=False):
    session: str | None
    """Resolve a relative path against this session's directory, not /workspace."""
    user: str | None
    """Resolve a relative path, or "~", against this user's home. What is made belongs to that user."""
    recursive: bool | None


class StatOptions(TypedDict, total=False):
    session: str | None
    """Resolve a relative path against this session's directory, not /workspace."""
    user: str | None
    """Resolve a relative path, or "~", against this user's home. What is made belongs to that user."""
    checkpoint: str | None
    """Read this checkpoint, not the present."""
    follow: bool | None
    details: bool | None
    """Add each entry's `details`. This needs the container."""


class ListDirectoryOptions(TypedDict, total=False):
    session: str | None
    """Resolve a relative path against this session's directory, not /workspace."""
    user: str | None
    """Resolve a relative path, or "~", against this user's home. What is made belongs to that user."""
    checkpoint: str | None
    """Read this checkpoint, not the present."""
    recursive: bool | None
    depth: int | None
    """How many levels to list, in place of `recursive`."""
    details: bool | None
    """Add each entry's `details`. This needs the container."""
    prune: Sequence[str] | None
    """Names of directories that are listed and not entered."""
    hidden: bool | None
    """False leaves out entries whose own name begins with a dot."""


class MakeDirectoryOptions(TypedDict, total=False):
    session: str | None
    """Resolve a relative path against this session's directory, not /workspace."""
    user: str | None
    """Resolve a relative path, or "~", against this user's home. What is made belongs to that user."""
    recursive: bool | None


class MoveOptions(TypedDict, total=False):
    session: str | None
    """Resolve a relative path against this session's directory, not /workspace."""
    user: str | None
    """Resolve a relative path, or "~", against this user's home. What is made belongs to that user."""
    exact: bool | None
    """`to` is the new path, even if it is a directory, and its parents are made."""


class ReadArchiveOptions(TypedDict, total=False):
    session: str | None
    """Resolve a relative path against this session's directory, not /workspace."""
    checkpoint: str | None
    """Read this checkpoint, not the present."""
    exclude: Sequence[str] | None
    """gitignore-style patterns to leave out."""
    gitignore: bool | None
    """Leave out what git ignores, if the directory is in a repository."""
    outside_git: bool | None
    """With `gitignore`: honour .gitignore files outside a repository too."""
    sparse: bool | None
    """False writes holes out as zeros, for a reader that lacks GNU tar's form."""
    compress: Literal["gzip", "zstd", "lz4"] | None
    threads: int | None
    """The most threads that compression may use."""


class WriteArchiveOptions(TypedDict, total=False):
    session: str | None
    """Resolve a relative path against this session's directory, not /workspace."""
    replace: bool | None
    """Once it is all unpacked, remove what was there before."""
    from_: str | None
    """Unpack this file in the sandbox, in place of the body."""


class WatchOptions(TypedDict, total=False):
    session: str | None
    """Resolve a relative path against this session's directory, not /workspace."""
    user: str | None
    """Resolve a relative path, or "~", against this user's home. What is made belongs to that user."""
    attributes: bool | None
    """Report changes of mode, owner and times too."""
    recursive: bool | None
    """True unless set."""
    include: Sequence[str] | None
    """Globs with *, ** and ?."""
    exclude: Sequence[str] | None
    """Unless set: .git, node_modules and .DS_Store."""


class CreateWatcherOptions(TypedDict, total=False):
    session: str | None
    """Resolve a relative path against this session's directory, not /workspace."""
    user: str | None
    """Resolve a relative path, or "~", against this user's home. What is made belongs to that user."""
    attributes: bool | None
    """Report changes of mode, owner and times too."""
    recursive: bool | None
    """True unless set."""
    include: Sequence[str] | None
    """Globs with *, ** and ?."""
    exclude: Sequence[str] | None
    """Unless set: .git, node_modules and .DS_Store."""


class CheckChangesOptions(TypedDict, total=False):
    session: str | None
    """Resolve a relative path against this session's directory, not /workspace."""
    user: str | None
    """Resolve a relative path, or "~", against this user's home. What is made belongs to that user."""
    attributes: bool | None
    """Report changes of mode, owner and times too."""
    recursive: bool | None
    """True unless set."""
    include: Sequence[str] | None
    """Globs with *, ** and ?."""
    exclude: Sequence[str] | None
    """Unless set: .git, node_modules and .DS_Store."""
    since: str | None


class GitCloneOptions(TypedDict, total=False):
    branch: str | None
    path: str | None
    """Unless set: the repository's name under /workspace."""
    depth: int | None
    timeout_ms: int | None
    session: str | None
    """Resolve a relative path against this session's directory, not /workspace."""


class SearchOptions(TypedDict, total=False):
    path: str | None
    """A directory or a file. /workspace unless set."""
    glob: Sequence[str] | None
    """Only such files: "*.ts" by name, "lib/**/*.{ts,tsx}" from `path`. With "!" before it, not those."""
    prune: Sequence[str] | None
    """Names of directories that are not entered. .git never is."""
    gitignore: bool | None
    """False also searches what git ignores."""
    ignore_case: bool | None
    literal: bool | None
    """The pattern is plain text."""
    limit: int | None
    """1,000 matches unless set."""
    session: str | None
    """Resolve a relative path against this session's directory."""


class MountOptions(TypedDict, total=False):
    endpoint: str | None
    """A server that speaks S3."""
    region: str | None
    """Unless set, as the endpoint suggests."""
    credentials: CredentialsInput | None
    """Write-only. Leave them out to keep those that are stored."""
    prefix: str | None
    """The folder of the bucket to show. Nothing outside it can be reached."""
    read_only: bool | None
    copy: bool | None
    """Keep a copy in step each second, in place of FUSE."""
    s3fs_options: Sequence[str] | None


class RunCodeOptions(TypedDict, total=False):
    env: Mapping[str, str | None] | None
    """For this cell alone."""
    timeout_ms: int | None
    """Then the cell is interrupted, and the variables stay."""
    id: str | None
    """A name of your choice, by which /exec/:id/cancel interrupts the cell."""
    umask: int | None
    """For this cell. With 0, every user can change the files that it makes."""
    show_saved_images: bool | None
    """For Python: a PIL image that is saved to a path is a result too."""
    session: str | None
    """The context first moves to this session's directory, if that has changed."""
    language: str | None
    """"python" unless set, or "javascript", "typescript", "bash", or any that the image has a Jupyter kernel for."""
    context: str | None
    """Without it, the language's default context."""


class CreateContextOptions(TypedDict, total=False):
    id: str | None
    language: str | None
    """"python" unless set, or "javascript", "typescript", "bash", or any that the image has a Jupyter kernel for."""
    cwd: str | None
    env: Mapping[str, str | None] | None
    """Environment variables. null unsets one."""
    timeout_ms: int | None
    """For each cell that sets none."""
    keep_variables: bool | None
    """For Python: its variables outlast a sleep. Unless set, as the sandbox's setting of this name says."""


class StartProcessOptions(TypedDict, total=False):
    command: str | None
    """Run by bash."""
    argv: Sequence[str] | None
    """A program and its arguments, run with no shell."""
    cwd: str | None
    env: Mapping[str, str | None] | None
    """Environment variables. null unsets one."""
    stdin: str | None
    """Without it, or a raw body, stdin is empty."""
    timeout_ms: int | None
    """Then the command's whole process tree is killed."""
    session: str | None
    """A lasting shell, made on first use. Without it, a fresh one."""
    user: str | None
    """Run as this user, from its home. Without it, as root. Not in a session."""
    id: str | None
    open_stdin: bool | None
    """Keep stdin open, for /processes/:id/stdin."""
    pty: StartProcessRequestPty | None
    """Run on a terminal. All output is then stdout."""
    annotation: str | None
    """Any text, given back with the process."""


class ProcessLogsOptions(TypedDict, total=False):
    replay: bool | None
    """False gives only the events from now on."""


class KillProcessOptions(TypedDict, total=False):
    signal: str | int | None


class WriteStdinOptions(TypedDict, total=False):
    stdin: str | None
    close: bool | None
    """End the input, after this."""


class WaitForProcessOptions(TypedDict, total=False):
    timeout_ms: int | None
    log: str | WaitForProcessRequestLog | None
    """Wait for this text, or a JavaScript regular expression, in past or future output."""
    port: WaitForProcessRequestPort | None
    """Wait until this port answers."""


class StartJobOptions(TypedDict, total=False):
    command: str | None
    """Run by bash."""
    argv: Sequence[str] | None
    """A program and its arguments, run with no shell."""
    cwd: str | None
    env: Mapping[str, str | None] | None
    """Environment variables. null unsets one."""
    stdin: str | None
    timeout_ms: int | None
    """An hour unless set. Then its whole process tree is killed."""
    session: str | None
    """It sees this session's directory and variables, and does not change them."""
    user: str | None
    """Run as this user, from its home. Without it, as root. Not in a session."""
    id: str | None
    """One that is taken is refused, so a request with an ID can safely be sent again."""
    checkpoint: bool | None
    """Take a checkpoint first."""


class GetJobOptions(TypedDict, total=False):
    wait_ms: int | None
    """First wait up to this long for it to end."""


class StartServiceOptions(TypedDict, total=False):
    port: int | None
    """Gets a preview URL that wakes the sandbox. The command sees it as PORT."""
    access: Literal["link", "private"] | None
    """"link": anyone who has the URL. "private": only with a link from /links, or a token. Unless set, as it was."""
    cwd: str | None
    env: Mapping[str, str | None] | None
    """Environment variables. null unsets one."""
    after: Sequence[str] | None
    """It starts only once these services are ready."""
    ready: StartServiceRequestReady | None
    """Unless set, it is ready once its port, if it has one, accepts a connection."""
    stopped: bool | None
    """It does not run until it is resumed."""
    hostname: str | None
    """Unless set: the PREVIEW_HOSTNAME variable."""
    host_header: Literal["public", "localhost"] | None
    """"localhost" has each request look local, for a server that checks its Host. "public" unless set."""


class ListServicesOptions(TypedDict, total=False):
    hostname: str | None
    """Unless set: the PREVIEW_HOSTNAME variable."""


class GetServiceOptions(TypedDict, total=False):
    hostname: str | None
    """Unless set: the PREVIEW_HOSTNAME variable."""
    wait_ms: int | None
    """First wait up to this long for it to be "running", "failing" or "stopped"."""


class ExposePortOptions(TypedDict, total=False):
    name: str | None
    token: str | None
    hostname: str | None
    """Unless set: the PREVIEW_HOSTNAME variable."""
    host_header: Literal["public", "localhost"] | None
    """"localhost" has each request look local, for a server that checks its Host. "public" unless set."""
    access: Literal["link", "private"] | None
    """"link": anyone who has the URL. "private": only with a link from /links, or a token. Unless set, as it was."""


class ListPortsOptions(TypedDict, total=False):
    hostname: str | None
    """Unless set: the PREVIEW_HOSTNAME variable."""
    all: bool | None


class CreateLinkOptions(TypedDict, total=False):
    expires_in: float | str | None
    """"1h" unless set."""
    session_for: float | str | None
    """How long a browser stays in after using it. Unless set, until it expires."""
    path: str | None
    """The page to open."""
    hostname: str | None
    """Unless set: the PREVIEW_HOSTNAME variable."""


class CreateTemplateOptions(TypedDict, total=False):
    sandbox: str | None
    """Keep this sandbox's files, and its system if it has `keepSystem`."""
    checkpoint: str | None
    """A checkpoint's ID or name."""
    keep_network: bool | None
    """Keep the sandbox's network policy too, with its secrets."""
    steps: Sequence[StepInput] | None
    from_: str | None
    """A template to build on, in place of an image."""
    image: str | None
    """An image name from wrangler.toml; null is `default`, or else the first."""
    size: Literal["lite", "basic", "standard-1", "standard-2", "standard-3", "standard-4"] | None
    """The instance type."""
    persist: Sequence[str] | None
    """Directories kept in the object's storage until destroy. [] keeps nothing."""
    exclude: Sequence[str] | None
    """gitignore-style patterns left out of `persist`, relative to each directory."""
    services: Sequence[ServiceInput] | None
    """Every sandbox runs them. They do not run during the build."""
    rebuild: bool | None
    """Build even if nothing has changed. With no `steps`: from the stored recipe."""


class ListTemplatesOptions(TypedDict, total=False):
    cursor: str | None


class ImportTemplateOptions(TypedDict, total=False):
    upload: str | None
    """For a file that comes in parts: a name of your choice, the same in each."""
    offset: int | None
    """Where in the file this part begins. A part may be sent again."""
    more: bool | None
    """Another part follows, within two minutes. The reply is then 204."""


class ListVolumesOptions(TypedDict, total=False):
    cursor: str | None


class ImportVolumeOptions(TypedDict, total=False):
    upload: str | None
    """For a file that comes in parts: a name of your choice, the same in each."""
    offset: int | None
    """Where in the file this part begins. A part may be sent again."""
    more: bool | None
    """Another part follows, within two minutes. The reply is then 204."""


class CreateCheckpointOptions(TypedDict, total=False):
    name: str | None
    """A checkpoint's ID or name."""
    note: str | None
    automatic: bool | None
    """Let it give way to later ones, as those that `exec` takes do."""


class RestoreCheckpointOptions(TypedDict, total=False):
    restart_services: bool | None
    """True unless set. False stops no service, and ends no process."""
    paths: Sequence[str] | None
    """Only these files and directories."""
    forget_merges: bool | None
    """Whether merges since the checkpoint count as undone, so that they can be made again. True without `paths`."""
    note: str | None
    """For the `undo` checkpoint."""


class DiffOptions(TypedDict, total=False):
    to: str | None
    """A checkpoint's ID or name."""
    path: Sequence[str] | None
    """Only these files and directories."""
    gitignore: bool | None
    """Leave out .git, and what git ignores."""
    exclude: Sequence[str] | None
    """gitignore-style patterns to leave out."""
    limit: int | None
    """Paths in one page."""
    cursor: str | None
    format: Literal["paths", "patch"] | None
    """"patch" gives text for `git apply`, in one piece."""
    relative_to: str | None
    """A patch covers only this directory, and its names begin there. Unless set, the persisted one."""
    binary: bool | None
    """False has a patch only name the binary files, and so not apply."""


class MergeOptions(TypedDict, total=False):
    keep_ignored: bool | None
    """Where both have changed what git ignores, such as a cache, keep this sandbox's, as no conflict."""
    restart_services: bool | None
    """True unless set. False stops no service, and ends no process."""


class ForkOptions(TypedDict, total=False):
    persist: Sequence[str] | None
    """Directories kept in the object's storage until destroy. [] keeps nothing."""
    exclude: Sequence[str] | None
    """gitignore-style patterns left out of `persist`, relative to each directory."""
    sleep_after: float | str | None
    """Idle time until save and stop."""
    destroy_after: float | str | None
    """Idle time until everything is deleted, or "never"."""
    save_every: float | str | None
    """How often changes are saved while running."""
    expires_at: datetime | str | float | None
    """A deadline that activity does not move: a time, or a duration from now."""
    on_expire: Literal["destroy", "sleep"] | None
    auto_wake: bool | None
    """Whether a call wakes a sleeping sandbox."""
    keep_alive: bool | None
    """Never sleep or be destroyed for idleness while running."""
    image: str | None
    """An image name from wrangler.toml; null is `default`, or else the first."""
    size: Literal["lite", "basic", "standard-1", "standard-2", "standard-3", "standard-4"] | None
    """The instance type."""
    network: Literal["open", "none"] | NetworkPolicyInput | None
    """What the sandbox may reach. A change to or from "open" restarts the container."""
    keep_system: bool | None
    """Also keep the rest of the disk across a sleep, by platform snapshot."""
    keep_variables: bool | None
    """Keep the variables of Python contexts across a sleep."""
    storage_quota: int | None
    """The most bytes to store, checkpoints included. Over 8 GB needs the bucket."""
    volumes: Sequence[AttachmentInput] | None
    mounts: Sequence[MountInput] | None
    """Buckets that are mounted at each start. Their files are never saved."""
    budget_usd: float | None
    """At this cost the sandbox is saved and stopped."""
    location_hint: (
        Literal["wnam", "enam", "sam", "weur", "eeur", "apac", "apac-ne", "apac-se", "oc", "afr", "me"] | None
    )
    """Where to put the sandbox's object. Best effort, and only when an ID is first used."""
    env: Mapping[str, str | None] | None
    """Environment variables. null unsets one."""
    labels: Mapping[str, str] | None
    id: str | None
    checkpoint: str | None
    """A checkpoint's ID or name."""


class CreateTokenOptions(TypedDict, total=False):
    scopes: Sequence[Literal["read", "write", "exec", "ports"]] | None
    """Unless set, all four, or as many as the key has."""
    expires_in: float | str | None
    """"1h" unless set."""


class CreateTenantOptions(TypedDict, total=False):
    max_running: int | None
    """Unless set, half of the deployment's. It never gets the last place."""
    monthly_budget_usd: float | None


class ListTenantsOptions(TypedDict, total=False):
    cursor: str | None


class UpdateTenantOptions(TypedDict, total=False):
    max_running: int | None
    """Unless set, half of the deployment's. It never gets the last place."""
    monthly_budget_usd: float | None


class CreateKeyOptions(TypedDict, total=False):
    name: str | None
    scopes: Sequence[Literal["read", "write", "exec", "ports", "manage"]] | None
    """All five unless set."""
    expires_in: float | str | None
    """Never, unless set."""


class ListKeysOptions(TypedDict, total=False):
    cursor: str | None


class AuditOptions(TypedDict, total=False):
    sandbox: str | None
    key_id: str | None
    cursor: str | None
    limit: int | None
    """100 unless set."""


class MetricsOptions(TypedDict, total=False):
    last: int | None
    """Only so many of the latest samples."""


class FleetUsageOptions(TypedDict, total=False):
    from_: str | None
    to: str | None
    label: str | None
    """Only this key's values."""
