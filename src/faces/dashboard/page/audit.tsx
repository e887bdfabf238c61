import type { ComponentChildren, JSX } from "preact";
import type { AuditEntry } from "../../../protocol/audit.ts";
import { Filter } from "./controls.tsx";
import { useLoad } from "./hooks.ts";
import { type PageProps, Pager, SandboxLink, Show, Table, When } from "./parts.tsx";
import { linkWith } from "./route.ts";

export function Audit({ client, isOperator, query }: PageProps): JSX.Element {
  const { sandbox, keyId, cursor } = query;
  const loaded = useLoad(JSON.stringify(query), () => client.api.call("audit", { sandbox, keyId, cursor }), 5000);
  const rowOf = (entry: AuditEntry): ComponentChildren[] => [
    <When key="time" time={entry.at} />,
    <a key="key" class="name" href={linkWith({ keyId: entry.keyId })}>
      {entry.keyId}
    </a>,
    entry.sandbox ? (
      <SandboxLink key="id" id={entry.sandbox} tenant={entry.tenant} plain={!isOperator} />
    ) : (
      entry.tenant
    ),
    <span key="operation">
      {entry.operation} {entry.error && <span class="badge bad">{entry.error}</span>}
    </span>,
    <code key="detail" class="prose">
      {Object.entries(entry.detail)
        .map(([name, value]) => `${name}: ${typeof value === "string" ? value : JSON.stringify(value)}`)
        .join("\n")}
    </code>,
  ];
  return (
    <>
      <h1>Audit trail</h1>
      <div class="row filters">
        <Filter name="sandbox" label="A sandbox's whole ID" />
        <Filter name="keyId" label="A key's whole ID" />
      </div>
      <Show of={loaded}>
        {(page) => (
          <>
            <Table
              head={["When", "Key", "Sandbox", "Operation", "Detail"]}
              rows={page.entries.map(rowOf)}
              empty="No entry."
            />
            <Pager cursor={page.cursor} />
          </>
        )}
      </Show>
    </>
  );
}
