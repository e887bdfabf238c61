// The tabs that are little more than one table.

import type { JSX } from "preact";
import type { ProcessInfo } from "../../../protocol/commands.ts";
import { formatBytes } from "../../../protocol/format.ts";
import { nameOfProcess } from "../../../protocol/services.ts";
import { linkTo, useAction, useLoad } from "./hooks.ts";
import { Badge, Empty, Problem, Prompt, Show, Table, type TabProps, When } from "./parts.tsx";

const LOG_CHARACTERS = 100_000;
// biome-ignore lint/suspicious/noControlCharactersInRegex: it matches the escape that begins a colour code.
const COLOUR_CODE = /\x1b\[[\d;?]*[A-Za-z]/g;

function Log({ sandbox, id }: Pick<TabProps, "sandbox"> & { id: string }): JSX.Element {
  return (
    <Show of={useLoad(id, () => sandbox.api.call("processLogs", { id }), 2000)}>
      {(log) =>
        log.stdout || log.stderr ? (
          (["stdout", "stderr"] as const).map(
            (stream) =>
              log[stream] && (
                <section key={stream}>
                  <h2>
                    {stream} of <span class="mono">{nameOfProcess(id)}</span>
                  </h2>
                  <div class="card log">
                    <pre>{log[stream].slice(-LOG_CHARACTERS).replace(COLOUR_CODE, "")}</pre>
                  </div>
                </section>
              ),
          )
        ) : (
          <Empty>It has printed nothing.</Empty>
        )
      }
    </Show>
  );
}

export function Processes({ sandbox, info, detail }: TabProps): JSX.Element {
  const loaded = useLoad(`processes ${info.state}`, () => sandbox.api.call("listProcesses", {}));
  const action = useAction(loaded.reload);
  const rowOf = ({ id, command, status, exitCode, startedAt }: ProcessInfo): (JSX.Element | string | false)[] => [
    <a key="id" class="mono" href={linkTo(sandbox, "processes", id)}>
      {nameOfProcess(id)}
    </a>,
    <code key="command">{command.slice(0, 200)}</code>,
    <span key="status">
      <Badge text={status} /> {exitCode ? `code ${exitCode}` : ""}
    </span>,
    <When key="time" time={startedAt} />,
    status === "running" && (
      <button
        key="kill"
        type="button"
        class="link"
        disabled={action.busy}
        onClick={() => action.run(() => sandbox.api.call("killProcess", { id }))}
      >
        Kill
      </button>
    ),
  ];
  return (
    <Show of={loaded}>
      {({ processes }) => (
        <>
          <Problem message={action.error} />
          <Table
            head={["Logs", "Command", "Status", "Started", "Actions"]}
            rows={processes.toReversed().map(rowOf)}
            empty="No services or background processes."
          />
          {detail && <Log sandbox={sandbox} id={detail} />}
        </>
      )}
    </Show>
  );
}

export function Previews({ sandbox }: TabProps): JSX.Element {
  const loaded = useLoad("previews", () => sandbox.api.call("listPorts", { all: true }));
  const action = useAction(loaded.reload);
  const openPrivately = (port: number): void =>
    action.run(async () => open((await sandbox.createLink(port)).url, "_blank", "noreferrer"));
  return (
    <>
      {" "}
      <Prompt
        label="Port"
        type="number"
        required
        button="Expose"
        busy={action.busy}
        onSubmit={(port) => action.run(() => sandbox.exposePort(Number(port)))}
      />
      <Problem message={action.error} />
      <Show of={loaded}>
        {({ ports }) => (
          <Table
            head={["Port", "Name", "Link", "Actions"]}
            empty="No port is exposed. Anyone who has a port's link can open it."
            rows={ports.map(({ port, name, url, closed, access }) => [
              closed ? `${port}, closed` : port,
              name,
              access === "private" ? (
                <button key="url" type="button" class="link" onClick={() => openPrivately(port)}>
                  Private. Open it for an hour
                </button>
              ) : (
                <a key="url" class="mono" href={url} target="_blank" rel="noreferrer">
                  {url}
                </a>
              ),
              <button
                key="revoke"
                type="button"
                class="link"
                onClick={() => action.run(() => sandbox.api.call("unexposePort", { port }))}
              >
                Revoke
              </button>,
            ])}
          />
        )}
      </Show>
    </>
  );
}

export function Network({ sandbox, info: { network } }: TabProps): JSX.Element {
  return (
    <>
      <p>
        Policy: <code>{JSON.stringify(network)}</code>
      </p>
      <Show of={useLoad("egress", () => sandbox.api.call("egressLog", {}))}>
        {({ entries }) => (
          <Table
            head={["When", "Verdict", "Request", "Status", "Size"]}
            empty={network === "open" ? "Requests are logged only under a network policy." : "No requests yet."}
            rows={entries.toReversed().map(({ at, verdict, method, host, path, status, bytes }) => [
              <When key="time" time={at} />,
              <Badge key="verdict" text={verdict} />,
              <code key="request">
                {method} {host}
                {path}
              </code>,
              status,
              bytes === null ? "" : formatBytes(bytes),
            ])}
          />
        )}
      </Show>
    </>
  );
}

export function Events({ sandbox }: TabProps): JSX.Element {
  return (
    <Show of={useLoad("events", () => sandbox.api.call("events", {}))}>
      {({ events }) => (
        <Table
          head={["When", "Event", "Why"]}
          empty="Nothing has happened yet."
          rows={events
            .toReversed()
            .map(({ at, type, message }) => [<When key="time" time={at} />, <Badge key="type" text={type} />, message])}
        />
      )}
    </Show>
  );
}
