// What outlives sandboxes: templates and volumes.
import type { ComponentChildren, JSX } from "preact";
import type { TemplateInfo, VolumeInfo } from "../../../protocol/catalog.ts";
import { formatBytes, formatUsd } from "../../../protocol/format.ts";
import { Button, Form, linesOf, Prompt } from "./controls.tsx";
import { useAction, useLoad } from "./hooks.ts";
import { Log } from "./log.tsx";
import { Badge, Outcome, type PageProps, Pager, Problem, SandboxLink, Show, Table, When } from "./parts.tsx";
import { linkToPage } from "./route.ts";

const TEMPLATE = {
  name: { label: "Name", required: true },
  sandbox: { label: "A sandbox to copy", hint: "Its ID. Its files and settings are kept." },
  steps: { label: "Or commands to run", type: "lines", hint: "One on each line.", placeholder: "npm install -g pnpm" },
} as const;

export function Templates({ client, isOperator, query, detail }: PageProps): JSX.Element {
  const { api } = client;
  const loaded = useLoad(`templates ${query.cursor}`, () => api.call("listTemplates", { cursor: query.cursor }));
  const action = useAction(loaded.reload);
  const logOf = (name: string): string => linkToPage("templates", {}, name);

  async function create({ name, sandbox, steps }: Record<keyof typeof TEMPLATE, string>): Promise<string | undefined> {
    if (!sandbox === !steps) throw new Error("Give either a sandbox or commands.");
    const taken = loaded.data?.templates.some((each) => each.name === name);
    if (taken && steps && !confirm(`Replace the recipe of ${name}?`)) return;
    await api.call(
      "createTemplate",
      sandbox ? { name, sandbox } : { name, steps: linesOf(steps).map((run) => ({ run })) },
    );
    if (sandbox) return `The template ${name} is made.`;
    location.assign(logOf(name));
  }
  function rowOf(template: TemplateInfo): ComponentChildren[] {
    const { name, status, shared, sandbox, readyVersion } = template;
    // A tenant can only create from what the operator shares.
    const isOwn = isOperator || !shared;
    const hasRecipe = isOwn && sandbox === undefined;
    const rebuild = (): Promise<void> =>
      api.call("createTemplate", { name, rebuild: true }).then(() => location.assign(logOf(name)));
    return [
      <span key="name" class="name">
        {name}
      </span>,
      <span key="status" class="row tight">
        <Badge text={status} /> {shared && <Badge text="shared" />}
      </span>,
      readyVersion,
      <When key="time" time={template.createdAt} />,
      formatBytes(template.storedBytes),
      formatUsd(template.costUsd),
      <span key="actions" class="row tight">
        {readyVersion !== null && <a href={linkToPage("new", { from: name })}>Use</a>}
        {hasRecipe && <a href={logOf(name)}>Log</a>}
        {hasRecipe && (
          <Button action={action} work={rebuild}>
            Rebuild
          </Button>
        )}
        {hasRecipe && isOperator && (
          <Button action={action} work={() => api.call("shareTemplate", { name, shared: !shared })}>
            {shared ? "Stop sharing" : "Share"}
          </Button>
        )}
        {isOwn && (
          <Button
            action={action}
            ask={`Delete the template ${name}? Sandboxes that were made from it keep their files.`}
            work={() => api.call("deleteTemplate", { name })}
          >
            Delete
          </Button>
        )}
      </span>,
    ];
  }
  const open = loaded.data?.templates.find(({ name }) => name === detail);
  return (
    <>
      <h1>Templates</h1>
      <Outcome of={action} />
      <Show of={loaded}>
        {({ templates, cursor }) => (
          <>
            <Table
              head={["Name", "Status", "Version", "Created", "Stored", "Cost", "Actions"]}
              rows={templates.map(rowOf)}
              empty="No templates. A template is a ready environment to create sandboxes from."
            />
            <Pager cursor={cursor} />
          </>
        )}
      </Show>
      <Problem message={open?.error} />
      {open && <Log name={open.name} load={() => api.call("templateLogs", { name: open.name })} />}
      <Form title="Make a template" fields={TEMPLATE} button="Make it" action={action} work={create} />
    </>
  );
}

export function Volumes({ client, query }: PageProps): JSX.Element {
  const { api } = client;
  const loaded = useLoad(`volumes ${query.cursor}`, () => api.call("listVolumes", { cursor: query.cursor }));
  const action = useAction(loaded.reload);
  const rowOf = ({ name, writer, createdAt, storedBytes, costUsd }: VolumeInfo): ComponentChildren[] => [
    <span key="name" class="name">
      {name}
    </span>,
    writer && <SandboxLink key="writer" id={writer} tenant={query.tenant} plain />,
    <When key="time" time={createdAt} />,
    formatBytes(storedBytes),
    formatUsd(costUsd),
    <Button
      key="delete"
      action={action}
      ask={`Delete the volume ${name}, with its files? This cannot be undone.`}
      work={() => api.call("deleteVolume", { name })}
    >
      Delete
    </Button>,
  ];
  return (
    <>
      <div class="row title">
        <h1>Volumes</h1>
        <Prompt
          label="Name"
          button="Create a volume"
          required
          action={action}
          work={(name) => api.call("createVolume", { name })}
        />
      </div>
      <Outcome of={action} />
      <Show of={loaded}>
        {({ volumes, cursor }) => (
          <>
            <Table
              head={["Name", "Written by", "Created", "Stored", "Cost", "Actions"]}
              rows={volumes.map(rowOf)}
              empty="No volumes. A volume is a folder that outlives sandboxes. Attach one in a sandbox's settings."
            />
            <Pager cursor={cursor} />
          </>
        )}
      </Show>
    </>
  );
}
