// What comes into a sandbox, and what goes out.
import type { ComponentChildren, JSX } from "preact";
import type { Preview } from "../../../protocol/control.ts";
import { formatBytes } from "../../../protocol/format.ts";
import type { EgressEntry } from "../../../protocol/network.ts";
import { Button, Form } from "./controls.tsx";
import { useAction, useLoad } from "./hooks.ts";
import { Badge, Outcome, Show, Table, type TabProps, When } from "./parts.tsx";
import { linkTo } from "./route.ts";

const EXPOSE = {
  port: { label: "Port", type: "number", required: true },
  access: { label: "Who can open it", options: { link: "Anyone who has the URL", private: "Only those given a link" } },
} as const;

export function Previews({ sandbox }: TabProps): JSX.Element {
  const loaded = useLoad("previews", () => sandbox.api.call("listPorts", { all: true }));
  const action = useAction(loaded.reload);
  const rowOf = ({ port, name, url, closed, access }: Preview): ComponentChildren[] => [
    port,
    name,
    <span key="access" class="row tight">
      <Badge text={access === "private" ? "private" : "public"} />
      {closed && <Badge text="closed" />}
    </span>,
    <a key="url" class="name" href={url} target="_blank" rel="noreferrer">
      {url}
    </a>,
    <span key="actions" class="row tight">
      {closed && (
        <Button action={action} work={() => sandbox.exposePort(port, { name })}>
          Reopen
        </Button>
      )}
      {access === "private" && (
        <>
          <Button action={action} work={async () => open((await sandbox.createLink(port)).url, "_blank", "noreferrer")}>
            Open for an hour
          </Button>
          <Button
            action={action}
            work={() => sandbox.revokeLinks(port).then(() => `Every visitor of port ${port} is signed out.`)}
          >
            Sign visitors out
          </Button>
        </>
      )}
      <Button
        action={action}
        work={() => sandbox.api.call("unexposePort", { port }).then(() => `The URL of port ${port} is revoked.`)}
      >
        Revoke
      </Button>
    </span>,
  ];
  return (
    <>
      <Outcome of={action} />
      <Show of={loaded}>
        {({ ports }) => (
          <>
            <Table
              head={["Port", "Name", "Access", "URL", "Actions"]}
              empty="No port is exposed."
              rows={ports.map(rowOf)}
            />
            {ports.some(({ closed }) => closed) && (
              <small class="quiet">A sleep closes a port that is not a service's. Reopened, it has the same URL.</small>
            )}
          </>
        )}
      </Show>
      <Form
        title="Expose a port"
        fields={EXPOSE}
        button="Expose"
        action={action}
        work={({ port, access }) => sandbox.exposePort(Number(port), { access: access as Preview["access"] })}
      />
    </>
  );
}

export function Network({ sandbox, info: { network } }: TabProps): JSX.Element {
  const action = useAction();
  async function allow(host: string): Promise<string> {
    const { network: latest } = await sandbox.info();
    const policy = typeof latest === "string" ? { allow: [] } : latest;
    if (latest === "open" || !policy.allow) throw new Error(`No list of allowed hosts stands in the way of ${host}.`);
    await sandbox.update({ network: { ...policy, allow: [...new Set([...policy.allow, host])] } });
    return `${host} is allowed${policy.deny?.length ? ', unless a rule in "deny" matches it' : ""}.`;
  }
  const lacks = (host: string): boolean =>
    typeof network === "string" ? network === "none" : network.allow?.includes(host) === false;
  const rowOf = ({ at, verdict, method, host, path, status, bytes }: EgressEntry): ComponentChildren[] => [
    <When key="time" time={at} />,
    <Badge key="verdict" text={verdict} />,
    <code key="request" class="prose">
      {method} {host}
      {path}
    </code>,
    status,
    bytes === null ? "" : formatBytes(bytes),
    verdict === "blocked" && lacks(host) && (
      <Button key="allow" action={action} work={() => allow(host)}>
        Allow this host
      </Button>
    ),
  ];
  return (
    <>
      <p>
        {typeof network === "string" ? (
          `It can reach ${network === "open" ? "any" : "no"} host.`
        ) : (
          <>
            Its policy is <code>{JSON.stringify(network)}</code>
          </>
        )}{" "}
        <a href={linkTo(sandbox, "settings")}>Change it.</a>
      </p>
      <Outcome of={action} />
      <Show of={useLoad("egress", () => sandbox.api.call("egressLog", {}))}>
        {({ entries }) => (
          <Table
            head={["When", "Verdict", "Request", "Status", "Size", "Actions"]}
            empty={network === "open" ? "Requests are logged only under a network policy." : "No requests yet."}
            rows={entries.toReversed().map(rowOf)}
          />
        )}
      </Show>
    </>
  );
}
