# Made by `npm run generate`. Do not edit it.
from collections.abc import Generator, Mapping
from typing import Unpack

from .. import models as m
from .. import options as o
from .._names import convert, decode
from .transport import Routes


class SandboxApi(Routes):
    def info(self) -> m.SandboxInfo:
        """Describe a sandbox, without waking it."""
        return decode(m.SandboxInfo, self._call("info", {}))

    def update(self, **options: Unpack[o.UpdateOptions]) -> m.SandboxInfo:
        """Change settings. Each one given is replaced whole; `image` and `size` apply from the next start."""
        return decode(m.SandboxInfo, self._call("update", {**options}))

    def destroy(self) -> None:
        """Stop the container and delete everything."""
        self._call("destroy", {})

    def sleep(self) -> m.SandboxInfo:
        """Save, then stop the container."""
        return decode(m.SandboxInfo, self._call("sleep", {}))

    def wake(self) -> m.SandboxInfo:
        """Start the container."""
        return decode(m.SandboxInfo, self._call("wake", {}))

    def events(self) -> m.EventsReply:
        """What happened to the sandbox lately, and why, oldest first."""
        return decode(m.EventsReply, self._call("events", {}))

    def upgrade(self) -> m.SandboxInfo:
        """If `imageOutdated`, move to the present image. Processes end, and what is installed outside `persist` goes."""
        return decode(m.SandboxInfo, self._call("upgrade", {}))

    def discard_rescue(self) -> None:
        """Give up a sleeper's unsaved changes, if the snapshot that holds them will not start."""
        self._call("discardRescue", {})

    def export(self) -> Generator[bytes, None, None]:
        """The files, checkpoints, settings and services as one file for `import`, without secrets. Wakes nothing."""
        return self._download("export", {})

    def import_(self, *, body: bytes | None = None, **options: Unpack[o.ImportOptions]) -> m.ImportReply | None:
        """Make a sandbox from an export. It sleeps until its first call. A damaged file creates nothing."""
        made: m.ImportReply | None = convert(m.ImportReply, self._call("import", {**options}, body))
        return made

    def exec(self, *, body: bytes | None = None, **options: Unpack[o.ExecOptions]) -> m.ExecResult:
        """Run a command to its end. One that fails is a 200 with its exit code. Hanging up kills it."""
        return decode(m.ExecResult, self._call("exec", {**options}, body))

    def exec_events(
        self, *, body: bytes | None = None, **options: Unpack[o.ExecOptions]
    ) -> Generator[m.CommandEvent, None, None]:
        """Run a command to its end. One that fails is a 200 with its exit code. Hanging up kills it."""
        return self._events("exec", {**options}, body, m.CommandEvent, "exit")

    def cancel_exec(self, id: str) -> None:
        """Kill a command that was given an ID. Its own call then answers, with the output so far."""
        self._call("cancelExec", {"id": id})

    def create_session(self, **options: Unpack[o.CreateSessionOptions]) -> m.SessionInfo:
        """Create a lasting shell."""
        return decode(m.SessionInfo, self._call("createSession", {**options}))

    def list_sessions(self) -> m.ListSessionsReply:
        """List the sessions."""
        return decode(m.ListSessionsReply, self._call("listSessions", {}))

    def update_session(self, id: str, env: Mapping[str, str | None]) -> m.SessionInfo:
        """Set or unset variables of one session."""
        return decode(m.SessionInfo, self._call("updateSession", {"id": id, "env": env}))

    def delete_session(self, id: str) -> None:
        """End a session, its terminal and everything that it started."""
        self._call("deleteSession", {"id": id})

    def read_file(self, path: str, **options: Unpack[o.ReadFileOptions]) -> Generator[bytes, None, None]:
        """Download a file of any size. Honours one Range."""
        return self._download("readFile", {"path": path, **options})

    def write_file(
        self, path: str, *, body: bytes | None = None, **options: Unpack[o.WriteFileOptions]
    ) -> m.WriteFileReply:
        """Write a file of any size, so that no reader sees half of it. Makes parent directories. A file keeps its inode and mode."""
        return decode(m.WriteFileReply, self._call("writeFile", {"path": path, **options}, body))

    def delete_file(self, path: str, **options: Unpack[o.DeleteFileOptions]) -> None:
        """Delete a file or, with `recursive`, a directory."""
        self._call("deleteFile", {"path": path, **options})

    def stat(self, path: str, **options: Unpack[o.StatOptions]) -> m.FileEntry:
        """Describe a path; with `follow`, what a symlink points to."""
        return decode(m.FileEntry, self._call("stat", {"path": path, **options}))

    def list_directory(self, path: str, **options: Unpack[o.ListDirectoryOptions]) -> m.ListDirectoryReply:
        """List a directory, sorted by name."""
        return decode(m.ListDirectoryReply, self._call("listDirectory", {"path": path, **options}))

    def make_directory(self, path: str, **options: Unpack[o.MakeDirectoryOptions]) -> m.MakeDirectoryReply:
        """Make a directory."""
        return decode(m.MakeDirectoryReply, self._call("makeDirectory", {"path": path, **options}))

    def move(self, from_: str, to: str, **options: Unpack[o.MoveOptions]) -> m.MakeDirectoryReply:
        """Move or rename, as mv does."""
        return decode(m.MakeDirectoryReply, self._call("move", {"from_": from_, "to": to, **options}))

    def read_archive(self, path: str, **options: Unpack[o.ReadArchiveOptions]) -> Generator[bytes, None, None]:
        """Download a directory's contents as a tar stream."""
        return self._download("readArchive", {"path": path, **options})

    def write_archive(
        self, path: str, *, body: bytes | None = None, **options: Unpack[o.WriteArchiveOptions]
    ) -> m.MakeDirectoryReply:
        """Unpack a tar stream, plain or compressed, into a directory."""
        return decode(m.MakeDirectoryReply, self._call("writeArchive", {"path": path, **options}, body))

    def watch_events(self, path: str, **options: Unpack[o.WatchOptions]) -> Generator[m.WatchEvent, None, None]:
        """Stream the changes under a directory. The reply begins once the watch is live."""
        return self._events("watch", {"path": path, **options}, None, m.WatchEvent, "stopped")

    def create_watcher(self, path: str, **options: Unpack[o.CreateWatcherOptions]) -> m.CreateWatcherReply:
        """Begin a watch whose events are kept until they are asked for."""
        return decode(m.CreateWatcherReply, self._call("createWatcher", {"path": path, **options}))

    def poll_watcher(self, id: str) -> m.PollWatcherReply:
        """The events since the last call."""
        return decode(m.PollWatcherReply, self._call("pollWatcher", {"id": id}))

    def delete_watcher(self, id: str) -> None:
        """End such a watch."""
        self._call("deleteWatcher", {"id": id})

    def check_changes(self, path: str, **options: Unpack[o.CheckChangesOptions]) -> m.CheckChangesReply:
        """Whether anything under a directory changed since an earlier answer's `version`."""
        return decode(m.CheckChangesReply, self._call("checkChanges", {"path": path, **options}))

    def git_clone(self, url: str, **options: Unpack[o.GitCloneOptions]) -> m.GitCloneReply:
        """Clone a repository, blobless. Credentials in the URL reach no error, log or file."""
        return decode(m.GitCloneReply, self._call("gitClone", {"url": url, **options}))

    def search(self, pattern: str, **options: Unpack[o.SearchOptions]) -> m.SearchResult:
        """Find the lines of text files that match a regular expression, in the order of their paths."""
        return decode(m.SearchResult, self._call("search", {"pattern": pattern, **options}))

    def mount(self, path: str, bucket: str, **options: Unpack[o.MountOptions]) -> None:
        """Mount a bucket, in place of any at that path, and add it to `mounts`. A failure adds nothing."""
        self._call("mount", {"path": path, "bucket": bucket, **options})

    def unmount(self, path: str) -> None:
        """Unmount a bucket that no program is using, and take it out of `mounts`."""
        self._call("unmount", {"path": path})

    def run_code(self, code: str, **options: Unpack[o.RunCodeOptions]) -> m.CellResult:
        """Run a cell. One that throws is a 200 with its error. Hanging up interrupts it."""
        return decode(m.CellResult, self._call("runCode", {"code": code, **options}))

    def run_code_events(self, code: str, **options: Unpack[o.RunCodeOptions]) -> Generator[m.CellEvent, None, None]:
        """Run a cell. One that throws is a 200 with its error. Hanging up interrupts it."""
        return self._events("runCode", {"code": code, **options}, None, m.CellEvent, "end")

    def create_context(self, **options: Unpack[o.CreateContextOptions]) -> m.ContextInfo:
        """Create a context: an interpreter that shares nothing with the others."""
        return decode(m.ContextInfo, self._call("createContext", {**options}))

    def list_contexts(self) -> m.ListContextsReply:
        """List the contexts, oldest first, without waking the sandbox."""
        return decode(m.ListContextsReply, self._call("listContexts", {}))

    def restart_context(self, id: str) -> None:
        """Clear a context's variables, and end what it started."""
        self._call("restartContext", {"id": id})

    def delete_context(self, id: str) -> None:
        """Delete a context, and end what it started."""
        self._call("deleteContext", {"id": id})

    def start_process(self, *, body: bytes | None = None, **options: Unpack[o.StartProcessOptions]) -> m.ProcessInfo:
        """Start a background process. It sees its session's state and does not change it."""
        return decode(m.ProcessInfo, self._call("startProcess", {**options}, body))

    def start_process_events(
        self, *, body: bytes | None = None, **options: Unpack[o.StartProcessOptions]
    ) -> Generator[m.CommandEvent, None, None]:
        """Start a background process. It sees its session's state and does not change it."""
        return self._events("startProcess", {**options}, body, m.CommandEvent, "exit")

    def list_processes(self) -> m.ListProcessesReply:
        """List the background processes, finished ones included."""
        return decode(m.ListProcessesReply, self._call("listProcesses", {}))

    def forget_processes(self) -> m.ForgetProcessesReply:
        """Forget the finished processes and their logs."""
        return decode(m.ForgetProcessesReply, self._call("forgetProcesses", {}))

    def kill_all_processes(self) -> m.KillAllProcessesReply:
        """Kill every background process, and whatever finished commands left running."""
        return decode(m.KillAllProcessesReply, self._call("killAllProcesses", {}))

    def get_process(self, id: str) -> m.ProcessInfo:
        """Describe a process. Wherever an ID is asked for, a service's name will do, or `pid:123`."""
        return decode(m.ProcessInfo, self._call("getProcess", {"id": id}))

    def process_logs(self, id: str, **options: Unpack[o.ProcessLogsOptions]) -> m.CommandOutput:
        """The latest output of a process. As events: a replay, and then what follows."""
        return decode(m.CommandOutput, self._call("processLogs", {"id": id, **options}))

    def process_logs_events(
        self, id: str, **options: Unpack[o.ProcessLogsOptions]
    ) -> Generator[m.CommandEvent, None, None]:
        """The latest output of a process. As events: a replay, and then what follows."""
        return self._events("processLogs", {"id": id, **options}, None, m.CommandEvent, "exit")

    def kill_process(self, id: str, **options: Unpack[o.KillProcessOptions]) -> m.KillProcessReply:
        """Signal a process's whole tree. With no signal: SIGTERM, then SIGKILL after 5 s, and wait for the end."""
        return decode(m.KillProcessReply, self._call("killProcess", {"id": id, **options}))

    def write_stdin(self, id: str, *, body: bytes | None = None, **options: Unpack[o.WriteStdinOptions]) -> None:
        """Write to a process that was started with `openStdin` or `pty`."""
        self._call("writeStdin", {"id": id, **options}, body)

    def resize_process(self, id: str, cols: int, rows: int) -> None:
        """Change the size of a process's terminal."""
        self._call("resizeProcess", {"id": id, "cols": cols, "rows": rows})

    def wait_for_process(self, id: str, **options: Unpack[o.WaitForProcessOptions]) -> m.WaitForProcessReply:
        """Wait for a line of output, for a port or, given neither, for the exit."""
        return decode(m.WaitForProcessReply, self._call("waitForProcess", {"id": id, **options}))

    def start_job(self, **options: Unpack[o.StartJobOptions]) -> m.JobInfo:
        """Run a command that no caller has to wait for. It keeps the sandbox awake, and its files are saved at its end."""
        return decode(m.JobInfo, self._call("startJob", {**options}))

    def list_jobs(self) -> m.ListJobsReply:
        """List the jobs, oldest first. Wakes nothing."""
        return decode(m.ListJobsReply, self._call("listJobs", {}))

    def get_job(self, id: str, **options: Unpack[o.GetJobOptions]) -> m.JobInfo:
        """Describe a job. Wakes nothing."""
        return decode(m.JobInfo, self._call("getJob", {"id": id, **options}))

    def cancel_job(self, id: str) -> m.JobInfo:
        """Kill a job, and answer once its files are saved. One that has ended stays as it is."""
        return decode(m.JobInfo, self._call("cancelJob", {"id": id}))

    def job_logs(self, id: str) -> m.CommandOutput:
        """The latest output of a job. As events: that, what follows, and its end. Wakes nothing."""
        return decode(m.CommandOutput, self._call("jobLogs", {"id": id}))

    def job_logs_events(self, id: str) -> Generator[m.JobEvent, None, None]:
        """The latest output of a job. As events: that, what follows, and its end. Wakes nothing."""
        return self._events("jobLogs", {"id": id}, None, m.JobEvent, "end")

    def start_service(self, name: str, command: str, **options: Unpack[o.StartServiceOptions]) -> m.ServiceInfo:
        """Keep a command running, across exits and sleeps. It replaces a service of the same name."""
        return decode(m.ServiceInfo, self._call("startService", {"name": name, "command": command, **options}))

    def list_services(self, **options: Unpack[o.ListServicesOptions]) -> m.ListServicesReply:
        """List the services, without waking the sandbox."""
        return decode(m.ListServicesReply, self._call("listServices", {**options}))

    def get_service(self, name: str, **options: Unpack[o.GetServiceOptions]) -> m.ServiceInfo:
        """Describe a service, without waking the sandbox."""
        return decode(m.ServiceInfo, self._call("getService", {"name": name, **options}))

    def delete_service(self, name: str) -> None:
        """Stop a service for good, and revoke its preview URL."""
        self._call("deleteService", {"name": name})

    def service_logs(self, name: str) -> m.CommandOutput:
        """The latest output of a service, over all its runs in its last container. Wakes nothing."""
        return decode(m.CommandOutput, self._call("serviceLogs", {"name": name}))

    def stop_service(self, name: str) -> m.ServiceInfo:
        """Stop a service until it is resumed. It keeps its definition, its log and its URL."""
        return decode(m.ServiceInfo, self._call("stopService", {"name": name}))

    def resume_service(self, name: str) -> m.ServiceInfo:
        """Start a service that was stopped."""
        return decode(m.ServiceInfo, self._call("resumeService", {"name": name}))

    def expose_port(self, port: int, **options: Unpack[o.ExposePortOptions]) -> m.Preview:
        """Get a preview URL for a port. After a sleep, call it again and the same URL works."""
        return decode(m.Preview, self._call("exposePort", {"port": port, **options}))

    def list_ports(self, **options: Unpack[o.ListPortsOptions]) -> m.ListPortsReply:
        """List the live preview URLs or, with `all`, the closed ones too."""
        return decode(m.ListPortsReply, self._call("listPorts", {**options}))

    def unexpose_port(self, port: int) -> None:
        """Revoke a preview URL."""
        self._call("unexposePort", {"port": port})

    def create_link(self, port: int, **options: Unpack[o.CreateLinkOptions]) -> m.Link:
        """Make a link that lets a browser into a private preview. Wakes nothing."""
        return decode(m.Link, self._call("createLink", {"port": port, **options}))

    def revoke_links(self, port: int) -> None:
        """Revoke a private preview's links, and sign out every browser that has used one."""
        self._call("revokeLinks", {"port": port})

    def open_ssh(self, public_key: str) -> m.OpenSshReply:
        """Start OpenSSH's server if it is not running, and let a key in as root until the next sleep."""
        return decode(m.OpenSshReply, self._call("openSsh", {"public_key": public_key}))

    def egress_log(self) -> m.EgressLogReply:
        """The latest outbound requests under a network policy, oldest first."""
        return decode(m.EgressLogReply, self._call("egressLog", {}))

    def refresh_volume(self, name: str) -> m.RefreshVolumeReply:
        """Bring a read-only volume up to its latest version."""
        return decode(m.RefreshVolumeReply, self._call("refreshVolume", {"name": name}))

    def save(self) -> m.SaveResult:
        """Save the persisted directories. Answers once they are durable."""
        return decode(m.SaveResult, self._call("save", {}))

    def create_checkpoint(self, **options: Unpack[o.CreateCheckpointOptions]) -> m.NewCheckpoint:
        """Save, and keep that version until the checkpoint is deleted."""
        return decode(m.NewCheckpoint, self._call("createCheckpoint", {**options}))

    def list_checkpoints(self) -> m.ListCheckpointsReply:
        """List the checkpoints, oldest first."""
        return decode(m.ListCheckpointsReply, self._call("listCheckpoints", {}))

    def delete_checkpoint(self, checkpoint: str) -> None:
        """Delete a checkpoint."""
        self._call("deleteCheckpoint", {"checkpoint": checkpoint})

    def restore_checkpoint(self, checkpoint: str, **options: Unpack[o.RestoreCheckpointOptions]) -> m.RestoreResult:
        """Put the persisted directories back as they were. Services stop first, and start again after."""
        return decode(m.RestoreResult, self._call("restoreCheckpoint", {"checkpoint": checkpoint, **options}))

    def diff(self, from_: str, **options: Unpack[o.DiffOptions]) -> m.Diff:
        """What differs between two checkpoints or, without `to`, between one and now. Wakes nothing."""
        return decode(m.Diff, self._call("diff", {"from_": from_, **options}))

    def diff_download(self, from_: str, **options: Unpack[o.DiffOptions]) -> Generator[bytes, None, None]:
        """What differs between two checkpoints or, without `to`, between one and now. Wakes nothing."""
        return self._download("diff", {"from_": from_, **options})

    def merge(self, from_: str, **options: Unpack[o.MergeOptions]) -> m.MergeResult:
        """Bring in what a fork has changed, line by line. A conflict changes nothing, and names its paths."""
        return decode(m.MergeResult, self._call("merge", {"from_": from_, **options}))

    def fork(self, **options: Unpack[o.ForkOptions]) -> m.ForkReply:
        """Copy the files and settings to a new, independent sandbox, which sleeps until its first call."""
        return decode(m.ForkReply, self._call("fork", {**options}))

    def verify(self) -> m.VerifyReply:
        """Read and check everything that is stored."""
        return decode(m.VerifyReply, self._call("verify", {}))

    def create_token(self, **options: Unpack[o.CreateTokenOptions]) -> m.Token:
        """Make a token that is good for this sandbox alone, and safe to give to a browser."""
        return decode(m.Token, self._call("createToken", {**options}))

    def revoke_tokens(self) -> None:
        """Revoke all of this sandbox's tokens."""
        self._call("revokeTokens", {})

    def usage(self) -> m.SandboxUsage:
        """What the sandbox has used and cost since it was created, item by item. Wakes nothing."""
        return decode(m.SandboxUsage, self._call("usage", {}))

    def metrics(self, **options: Unpack[o.MetricsOptions]) -> m.Metrics:
        """CPU, memory and disk, every 5 s for the last hour of this container. Wakes nothing."""
        return decode(m.Metrics, self._call("metrics", {**options}))


class DeploymentApi(Routes):
    def create(self, **options: Unpack[o.CreateOptions]) -> m.SandboxInfo:
        """Create a sandbox and start it. A repeated Idempotency-Key header returns the same sandbox."""
        return decode(m.SandboxInfo, self._call("create", {**options}))

    def list_sandboxes(self, **options: Unpack[o.ListSandboxesOptions]) -> m.ListSandboxesReply:
        """List sandboxes, newest first, without waking any. The operator sees every tenant's too. A running one's times, size and cost may be 5 minutes old."""
        return decode(m.ListSandboxesReply, self._call("listSandboxes", {**options}))

    def create_template(self, name: str, **options: Unpack[o.CreateTemplateOptions]) -> m.TemplateInfo:
        """Make a template, for creating sandboxes `from`: of a sandbox, or by a recipe. A build gives 202, or 200 if nothing has changed."""
        return decode(m.TemplateInfo, self._call("createTemplate", {"name": name, **options}))

    def list_templates(self, **options: Unpack[o.ListTemplatesOptions]) -> m.ListTemplatesReply:
        """List the templates by name."""
        return decode(m.ListTemplatesReply, self._call("listTemplates", {**options}))

    def get_template(self, name: str) -> m.TemplateInfo:
        """Describe a template."""
        return decode(m.TemplateInfo, self._call("getTemplate", {"name": name}))

    def share_template(self, name: str, shared: bool) -> m.TemplateInfo:
        """Let every tenant create from one of the operator's templates, or stop that. It must have a recipe."""
        return decode(m.TemplateInfo, self._call("shareTemplate", {"name": name, "shared": shared}))

    def delete_template(self, name: str) -> None:
        """Delete a template. Sandboxes made from it keep their files."""
        self._call("deleteTemplate", {"name": name})

    def template_logs(self, name: str) -> m.TemplateLogsReply:
        """The output of the latest build. As events: a replay, and then what follows until the build ends."""
        return decode(m.TemplateLogsReply, self._call("templateLogs", {"name": name}))

    def template_logs_events(self, name: str) -> Generator[m.BuildEvent, None, None]:
        """The output of the latest build. As events: a replay, and then what follows until the build ends."""
        return self._events("templateLogs", {"name": name}, None, m.BuildEvent, "end")

    def export_template(self, name: str) -> Generator[bytes, None, None]:
        """The template as one file, for `import`."""
        return self._download("exportTemplate", {"name": name})

    def import_template(
        self, name: str, *, body: bytes | None = None, **options: Unpack[o.ImportTemplateOptions]
    ) -> m.TemplateInfo | None:
        """Make a template from an export. A damaged file creates nothing."""
        made: m.TemplateInfo | None = convert(
            m.TemplateInfo, self._call("importTemplate", {"name": name, **options}, body)
        )
        return made

    def create_volume(self, name: str) -> m.VolumeInfo:
        """Create an empty volume."""
        return decode(m.VolumeInfo, self._call("createVolume", {"name": name}))

    def list_volumes(self, **options: Unpack[o.ListVolumesOptions]) -> m.ListVolumesReply:
        """List the volumes by name."""
        return decode(m.ListVolumesReply, self._call("listVolumes", {**options}))

    def get_volume(self, name: str) -> m.VolumeInfo:
        """Describe a volume."""
        return decode(m.VolumeInfo, self._call("getVolume", {"name": name}))

    def delete_volume(self, name: str) -> None:
        """Delete a volume that has no writer."""
        self._call("deleteVolume", {"name": name})

    def export_volume(self, name: str) -> Generator[bytes, None, None]:
        """The volume as one file, for `import`."""
        return self._download("exportVolume", {"name": name})

    def import_volume(
        self, name: str, *, body: bytes | None = None, **options: Unpack[o.ImportVolumeOptions]
    ) -> m.VolumeInfo | None:
        """Make a volume from an export. A damaged file creates nothing."""
        made: m.VolumeInfo | None = convert(m.VolumeInfo, self._call("importVolume", {"name": name, **options}, body))
        return made

    def create_tenant(self, id: str, **options: Unpack[o.CreateTenantOptions]) -> m.TenantInfo:
        """Create a tenant: a namespace of sandboxes, templates and volumes, with its own keys, cap and bill."""
        return decode(m.TenantInfo, self._call("createTenant", {"id": id, **options}))

    def list_tenants(self, **options: Unpack[o.ListTenantsOptions]) -> m.ListTenantsReply:
        """List the tenants by ID."""
        return decode(m.ListTenantsReply, self._call("listTenants", {**options}))

    def get_tenant(self, id: str) -> m.TenantInfo:
        """Describe a tenant."""
        return decode(m.TenantInfo, self._call("getTenant", {"id": id}))

    def update_tenant(self, id: str, **options: Unpack[o.UpdateTenantOptions]) -> m.TenantInfo:
        """Change a tenant's limits. Sandboxes that are running hear of a budget within five minutes."""
        return decode(m.TenantInfo, self._call("updateTenant", {"id": id, **options}))

    def delete_tenant(self, id: str) -> None:
        """Revoke its keys, and delete all that it has. It is "deleting" until that is done."""
        self._call("deleteTenant", {"id": id})

    def create_key(self, id: str, **options: Unpack[o.CreateKeyOptions]) -> m.NewKey:
        """Make a key for a tenant. It is shown this once, and stored only as a hash."""
        return decode(m.NewKey, self._call("createKey", {"id": id, **options}))

    def list_keys(self, id: str, **options: Unpack[o.ListKeysOptions]) -> m.ListKeysReply:
        """List a tenant's keys by ID."""
        return decode(m.ListKeysReply, self._call("listKeys", {"id": id, **options}))

    def revoke_key(self, id: str, key_id: str) -> None:
        """Revoke a key. It stops working within 20 s."""
        self._call("revokeKey", {"id": id, "key_id": key_id})

    def audit(self, **options: Unpack[o.AuditOptions]) -> m.AuditReply:
        """Which key or token did what, newest first. An entry comes about a second after its call began."""
        return decode(m.AuditReply, self._call("audit", {**options}))

    def get_destroyed(self, id: str) -> m.Destroyed:
        """The last events and the cost of the latest sandbox of this ID that was destroyed."""
        return decode(m.Destroyed, self._call("getDestroyed", {"id": id}))

    def fleet_usage(self, **options: Unpack[o.FleetUsageOptions]) -> m.FleetUsage:
        """Costs by day and by label, destroyed sandboxes included. Unless set: the last 30 days, in UTC."""
        return decode(m.FleetUsage, self._call("fleetUsage", {**options}))

    def get_pool(self) -> m.Pool:
        """Describe the warm pool."""
        return decode(m.Pool, self._call("getPool", {}))

    def warm_pool(self) -> m.Pool:
        """Fill the warm pool ahead of need, as any create would. It fills in the background."""
        return decode(m.Pool, self._call("warmPool", {}))

    def empty_pool(self) -> None:
        """Stop the warm pool's sandboxes, until the next create or `warmPool`."""
        self._call("emptyPool", {})

    def get_config(self) -> m.GetConfigReply:
        """What is doubtful in the Worker's configuration, though it works. `sandloft doctor` prints it."""
        return decode(m.GetConfigReply, self._call("getConfig", {}))
