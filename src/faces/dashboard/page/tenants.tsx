import type { ComponentChildren, JSX } from "preact";
import { useState } from "preact/hooks";
import { formatUsd } from "../../../protocol/format.ts";
import type { KeyScope } from "../../../protocol/operation.ts";
import type { KeyInfo, TenantInfo, TenantLimits } from "../../../protocol/tenants.ts";
import type { Sandloft } from "../../../sdk/client.ts";
import { Button, type Field, Form } from "./controls.tsx";
import { useAction, useLoad } from "./hooks.ts";
import { Badge, Outcome, type PageProps, Pager, Show, Table, When } from "./parts.tsx";
import { linkToPage } from "./route.ts";

function limitFields(tenant?: TenantInfo): Record<keyof TenantLimits, Field> {
  const field = (label: string, hint: string, value?: number | null): Field => ({
    label,
    hint,
    type: "number",
    initial: String(value ?? ""),
  });
  return {
    maxRunning: field("Most sandboxes running", "If blank, half of the deployment's.", tenant?.maxRunning),
    monthlyBudgetUsd: field("Monthly budget in dollars", "If blank, none.", tenant?.monthlyBudgetUsd),
  };
}

function limitsIn({ maxRunning, monthlyBudgetUsd }: Record<keyof TenantLimits, string>): TenantLimits {
  const numberIn = (text: string): number | null => (text ? Number(text) : null);
  return { maxRunning: numberIn(maxRunning), monthlyBudgetUsd: numberIn(monthlyBudgetUsd) };
}

const KEY = {
  name: { label: "Name", hint: "What it is for." },
  scopes: {
    label: "It can",
    options: { "": "Do everything", "read write exec ports": "Use sandboxes, but not manage them", read: "Only read" },
  },
  expiresIn: { label: "Expires in", hint: "Such as 30d. If blank, never." },
};

function Keys({ client, id }: { client: Sandloft; id: string }): JSX.Element {
  const loaded = useLoad(id, () => Array.fromAsync(client.listKeys(id)), 10_000);
  const action = useAction(loaded.reload);
  const [made, setMade] = useState<KeyInfo & { key: string }>();
  async function create({ name, scopes, expiresIn }: Record<keyof typeof KEY, string>): Promise<void> {
    const given = scopes ? (scopes.split(" ") as KeyScope[]) : undefined;
    setMade(await client.createKey(id, { name: name || undefined, scopes: given, expiresIn: expiresIn || undefined }));
  }
  const rowOf = (key: KeyInfo): ComponentChildren[] => [
    <a key="id" class="name" href={linkToPage("audit", { keyId: key.id })}>
      {key.id}
    </a>,
    key.name,
    key.scopes.join(", "),
    <When key="expiry" time={key.expiresAt} />,
    <Button
      key="revoke"
      action={action}
      ask={`Revoke the key ${key.name ?? key.id}?`}
      work={() => client.revokeKey(id, key.id).then(() => "The key is revoked. It stops working within 20 s.")}
    >
      Revoke
    </Button>,
  ];
  return (
    <>
      <h2>Keys</h2>
      <Outcome of={action} />
      {made && loaded.data?.some((key) => key.id === made.id) && (
        <p class="notice" role="status">
          Copy the new key now, since it cannot be shown again: <code class="secret">{made.key}</code>
        </p>
      )}
      <Show of={loaded}>
        {(keys) => (
          <Table head={["ID", "Name", "Scopes", "Expires", "Actions"]} rows={keys.map(rowOf)} empty="No keys yet." />
        )}
      </Show>
      <Form title="Make a key" fields={KEY} button="Make the key" action={action} work={create} />
    </>
  );
}

function Tenant({ client, id }: { client: Sandloft; id: string }): JSX.Element {
  const loaded = useLoad(id, () => client.getTenant(id), 0);
  const action = useAction(loaded.reload);
  return (
    <Show of={loaded}>
      {(tenant) => (
        <>
          <div class="row title">
            <h1 class="mono">{id}</h1>
            <a href={linkToPage("", { tenant: id })}>Act for this tenant</a>
            <Button
              look="danger"
              action={action}
              ask={`Delete ${id}, with all its sandboxes, templates, volumes and keys? This cannot be undone.`}
              work={() => client.deleteTenant(id).then(() => location.assign(linkToPage("tenants")))}
            >
              Delete the tenant
            </Button>
          </div>
          <Outcome of={action} />
          <Form
            title="Limits"
            fields={limitFields(tenant)}
            button="Save"
            action={action}
            work={(values) => client.updateTenant(id, limitsIn(values)).then(() => "The limits are saved.")}
          />
          <Keys client={client} id={id} />
        </>
      )}
    </Show>
  );
}

function TenantList({ client, query }: PageProps): JSX.Element {
  const loaded = useLoad(
    `tenants ${query.cursor}`,
    () => client.api.call("listTenants", { cursor: query.cursor }),
    5000,
  );
  const action = useAction();
  const rowOf = ({ id, status, running, maxRunning, monthUsd, monthlyBudgetUsd }: TenantInfo): ComponentChildren[] => [
    <a key="id" class="name" href={linkToPage("tenants", {}, id)}>
      {id}
    </a>,
    <Badge key="status" text={status} />,
    maxRunning === null ? running : `${running} of ${maxRunning}`,
    formatUsd(monthUsd),
    monthlyBudgetUsd === null ? "none" : formatUsd(monthlyBudgetUsd),
  ];
  return (
    <>
      <h1>Tenants</h1>
      <Show of={loaded}>
        {({ tenants, cursor }) => (
          <>
            <Table
              head={["ID", "Status", "Running", "This month", "Budget"]}
              rows={tenants.map(rowOf)}
              empty="No tenants. A tenant is a customer of yours, with sandboxes, keys and a bill of its own."
            />
            <Pager cursor={cursor} />
          </>
        )}
      </Show>
      <Outcome of={action} />
      <Form
        title="Add a tenant"
        fields={{ id: { label: "ID", required: true }, ...limitFields() }}
        button="Add the tenant"
        action={action}
        work={async ({ id, ...limits }) => {
          await client.createTenant(id, limitsIn(limits));
          location.assign(linkToPage("tenants", {}, id));
        }}
      />
    </>
  );
}

export function Tenants(props: PageProps): JSX.Element {
  return props.detail ? (
    <Tenant key={props.detail} client={props.client} id={props.detail} />
  ) : (
    <TenantList {...props} />
  );
}
