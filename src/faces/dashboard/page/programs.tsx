// What runs in a sandbox: services, jobs and background processes.
import type { ComponentChildren, JSX } from "preact";
import type { ProcessInfo } from "../../../protocol/commands.ts";
import type { JobInfo } from "../../../protocol/jobs.ts";
import { nameOfProcess, type ServiceInfo } from "../../../protocol/services.ts";
import { Button, Form } from "./controls.tsx";
import { useAction, useLoad } from "./hooks.ts";
import { Log } from "./log.tsx";
import { Badge, Outcome, Show, Table, type TabProps, When } from "./parts.tsx";
import { linkTo } from "./route.ts";

/** The columns that the three have in common. */
function cellsOf(name: string, href: string, command: string, status: string, remark?: string): ComponentChildren[] {
  return [
    <a key="name" class="name" href={href}>
      {name}
    </a>,
    <code key="command" class="clipped" title={command}>
      {command}
    </code>,
    <span key="status">
      <Badge text={status} /> <span class="quiet">{remark}</span>
    </span>,
  ];
}

const codeOf = (exitCode: number | null | undefined): string | undefined => (exitCode ? `code ${exitCode}` : undefined);

const SERVICE = {
  name: { label: "Name", required: true },
  command: { label: "Command", required: true, placeholder: "npm run dev" },
  port: { label: "Port", type: "number", hint: "If it has one, it gets a preview URL." },
} as const;

export function Services({ sandbox, detail }: TabProps): JSX.Element {
  const loaded = useLoad("services", () => sandbox.api.call("listServices", {}), 2000);
  const action = useAction(loaded.reload);
  const rowOf = ({ name, command, status, stopped, exitCode, port, url }: ServiceInfo): ComponentChildren[] => [
    ...(status === "stopped" && !stopped
      ? cellsOf(name, linkTo(sandbox, "services", name), command, "asleep", "starts at the next wake")
      : cellsOf(
          name,
          linkTo(sandbox, "services", name),
          command,
          status,
          ["failing", "restarting"].includes(status) ? codeOf(exitCode) : "",
        )),
    url ? (
      <a key="url" href={url} target="_blank" rel="noreferrer">
        {port}
      </a>
    ) : (
      port
    ),
    <span key="actions" class="row tight">
      <Button action={action} work={() => (stopped ? sandbox.resumeService(name) : sandbox.stopService(name))}>
        {stopped ? "Start" : "Stop"}
      </Button>
      <Button
        action={action}
        ask={`Delete the service ${name}, and revoke its URL?`}
        work={() => sandbox.api.call("deleteService", { name })}
      >
        Delete
      </Button>
    </span>,
  ];
  async function add({ name, command, port }: Record<keyof typeof SERVICE, string>): Promise<void> {
    const taken = loaded.data?.services.some((each) => each.name === name);
    if (taken && !confirm(`Replace the service ${name}?`)) return;
    await sandbox.startService({ name, command, port: port ? Number(port) : undefined });
    location.assign(linkTo(sandbox, "services", name));
  }
  return (
    <>
      <Outcome of={action} />
      <Show of={loaded}>
        {({ services }) => (
          <>
            <Table
              head={["Service", "Command", "Status", "Port", "Actions"]}
              rows={services.map(rowOf)}
              empty="No services. A service is started again whenever it ends, and at each wake."
            />
            {detail && services.some(({ name }) => name === detail) && (
              <Log name={detail} load={() => sandbox.serviceLogs(detail)} />
            )}
          </>
        )}
      </Show>
      <Form title="Add a service" fields={SERVICE} button="Add and start" action={action} work={add} />
    </>
  );
}

const JOB = {
  command: { label: "Command", required: true, placeholder: "npm test" },
  minutes: { label: "Time limit in minutes", type: "number", placeholder: "60" },
} as const;

function statusOf({ status, exitCode }: JobInfo): string {
  if (status === "exited") return exitCode === 0 ? "succeeded" : "failed";
  return status === "timedOut" ? "timed out" : status;
}

export function Jobs({ sandbox, detail }: TabProps): JSX.Element {
  const loaded = useLoad("jobs", () => sandbox.listJobs(), 2000);
  const action = useAction(loaded.reload);
  const rowOf = (job: JobInfo): ComponentChildren[] => [
    ...cellsOf(job.id, linkTo(sandbox, "jobs", job.id), job.command, statusOf(job), job.reason ?? codeOf(job.exitCode)),
    <When key="started" time={job.startedAt} />,
    job.status === "running" && (
      <Button key="cancel" action={action} work={() => sandbox.cancelJob(job.id)}>
        Cancel
      </Button>
    ),
  ];
  async function start({ command, minutes }: Record<keyof typeof JOB, string>): Promise<void> {
    const { id } = await sandbox.startJob(command, {
      timeoutMs: minutes ? Math.round(Number(minutes) * 60_000) : undefined,
    });
    location.assign(linkTo(sandbox, "jobs", id));
  }
  return (
    <>
      <Outcome of={action} />
      {detail && <Log name={detail} load={() => sandbox.jobLogs(detail)} />}
      <Show of={loaded}>
        {(jobs) => (
          <Table
            head={["Job", "Command", "Status", "Started", "Actions"]}
            rows={jobs.toReversed().map(rowOf)}
            empty="No jobs. A job keeps the sandbox awake until it ends, and its log outlasts a sleep."
          />
        )}
      </Show>
      <Form title="Start a job" fields={JOB} button="Start the job" action={action} work={start} />
    </>
  );
}

export function Processes({ sandbox, info, detail }: TabProps): JSX.Element {
  const loaded = useLoad(`processes ${info.state}`, () => sandbox.api.call("listProcesses", {}));
  const action = useAction(loaded.reload);
  const rowOf = ({ id, command, status, exitCode, startedAt }: ProcessInfo): ComponentChildren[] => [
    ...cellsOf(nameOfProcess(id), linkTo(sandbox, "processes", id), command, status, codeOf(exitCode)),
    <When key="time" time={startedAt} />,
    status === "running" && (
      <Button key="kill" action={action} work={() => sandbox.api.call("killProcess", { id })}>
        Kill
      </Button>
    ),
  ];
  return (
    <Show of={loaded}>
      {({ processes }) => (
        <>
          <Outcome of={action} />
          <Table
            head={["Process", "Command", "Status", "Started", "Actions"]}
            rows={processes.toReversed().map(rowOf)}
            empty="No background processes."
          />
          {detail && <Log name={nameOfProcess(detail)} load={() => sandbox.api.call("processLogs", { id: detail })} />}
        </>
      )}
    </Show>
  );
}
