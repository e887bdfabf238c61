import type { JSX } from "preact";
import { useState } from "preact/hooks";
import type { State } from "../../../protocol/control.ts";
import type { Summary } from "../../../protocol/fleet.ts";
import { formatBytes, formatLabels, formatUsd } from "../../../protocol/format.ts";
import type { Sandloft } from "../../../sdk/client.ts";
import { linkTo, useAction, useLoad } from "./hooks.ts";
import { Badge, Problem, Prompt, Show, Table, When } from "./parts.tsx";

const PAGE = 50;

/** The list may be minutes behind a running sandbox, so each of those is asked itself. */
async function refreshed(client: Sandloft, summary: Summary): Promise<Summary> {
  if (summary.state === "asleep") return summary;
  const sandbox = client.forTenant(summary.tenant).sandbox(summary.id);
  return Promise.all([sandbox.info(), sandbox.usage()]).then(
    ([info, { costUsd }]) => ({ ...info, costUsd }),
    () => summary,
  );
}

export function Fleet({ client }: { client: Sandloft }): JSX.Element {
  const [state, setState] = useState<State | "">("");
  const [cursors, setCursors] = useState<string[]>([]);
  const page = useLoad(
    `${state} ${cursors}`,
    async () => {
      const { sandboxes, cursor } = await client.api.call("listSandboxes", {
        state: state ? [state] : undefined,
        cursor: cursors.at(-1),
        limit: PAGE,
      });
      return { cursor, sandboxes: await Promise.all(sandboxes.map((each) => refreshed(client, each))) };
    },
    5000,
  );
  const month = useLoad("month", () => client.usage(), 30_000).data?.month;
  const action = useAction();
  const create = (id: string): void =>
    action.run(async () => location.assign(linkTo(await client.create({ id: id || undefined }))));
  function filter(event: Event & { currentTarget: HTMLSelectElement }): void {
    setState(event.currentTarget.value as State);
    setCursors([]);
  }

  const rowOf = (each: Summary): (JSX.Element | string)[] => [
    <a key="id" class="mono" href={linkTo(each)}>
      {each.tenant && <span class="quiet">{each.tenant} / </span>}
      {each.id}
    </a>,
    <Badge key="state" text={each.state} />,
    <When key="sleep" time={each.sleepAt} none={each.state === "asleep" ? "" : "never"} />,
    <When key="created" time={each.createdAt} />,
    formatBytes(each.storedBytes),
    formatUsd(each.costUsd),
    formatLabels(each.labels),
  ];
  return (
    <>
      <div class="row title">
        <h1>Sandboxes</h1>
        {month && (
          <span class="quiet">
            {formatUsd(month.costUsd)} this month{month.budgetUsd !== null && `, of $${month.budgetUsd}`} (up to 5 min
            behind)
          </span>
        )}
        <select aria-label="State" value={state} onChange={filter}>
          <option value="">All</option>
          <option value="running">Running</option>
          <option value="asleep">Asleep</option>
        </select>
        <Prompt
          label="ID (optional)"
          button={action.busy ? "Starting…" : "Create"}
          busy={action.busy}
          onSubmit={create}
        />
      </div>
      <Problem message={action.error} />
      <Show of={page}>
        {({ sandboxes, cursor }) => (
          <>
            <Table
              head={["ID", "State", "Sleeps", "Created", "Stored", "Cost", "Labels"]}
              rows={sandboxes.map(rowOf)}
              empty={state ? `No sandbox is ${state}.` : "No sandboxes yet. Create one above, or with sandloft create."}
            />
            <div class="row">
              {cursors.length > 0 && (
                <button type="button" onClick={() => setCursors(cursors.slice(0, -1))}>
                  Newer
                </button>
              )}
              {cursor && (
                <button type="button" onClick={() => setCursors([...cursors, cursor])}>
                  Older
                </button>
              )}
            </div>
          </>
        )}
      </Show>
    </>
  );
}
