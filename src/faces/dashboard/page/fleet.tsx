import type { JSX } from "preact";
import type { State } from "../../../protocol/control.ts";
import type { Sort, Summary } from "../../../protocol/fleet.ts";
import { formatBytes, formatLabels, formatUsd } from "../../../protocol/format.ts";
import type { Sandloft } from "../../../sdk/client.ts";
import { Filter } from "./controls.tsx";
import { useAction, useLoad } from "./hooks.ts";
import { Badge, Outcome, type PageProps, Pager, SandboxLink, Show, Table, When } from "./parts.tsx";
import { linkToPage } from "./route.ts";
import { RaiseBudget } from "./settings.tsx";

const STATES = { "": "Any state", running: "Running", asleep: "Asleep" };
const ORDERS: Record<Sort | "", string> = {
  "": "Newest first",
  lastActiveAt: "Last used first",
  costUsd: "Dearest first",
  storedBytes: "Largest first",
  id: "By ID",
};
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

export function Fleet({ client, isOperator, query }: PageProps): JSX.Element {
  const { search, state, sort, cursor } = query;
  const page = useLoad(
    JSON.stringify(query),
    async () => {
      const filter = { search, state: state ? [state as State] : undefined, sort: sort as Sort | undefined };
      const found = await client.api.call("listSandboxes", { ...filter, cursor, limit: PAGE });
      return { ...found, sandboxes: await Promise.all(found.sandboxes.map((each) => refreshed(client, each))) };
    },
    5000,
  );
  const month = useLoad("month", () => client.usage(), 30_000).data?.month;
  const action = useAction(page.reload);

  const rowOf = (each: Summary): (JSX.Element | string)[] => [
    <SandboxLink key="id" {...each} plain={!isOperator} />,
    <span key="state" class="row tight">
      <Badge text={each.overBudget ? "over budget" : each.state} />
      {each.overBudget && <RaiseBudget sandbox={client.forTenant(each.tenant).sandbox(each.id)} action={action} />}
    </span>,
    <When key="sleep" time={each.sleepAt} none={each.state === "asleep" ? "" : "never"} />,
    <When key="created" time={each.createdAt} />,
    formatBytes(each.storedBytes),
    formatUsd(each.costUsd),
    <span key="labels" class="clipped" title={formatLabels(each.labels)}>
      {formatLabels(each.labels)}
    </span>,
  ];
  return (
    <>
      <div class="row title">
        <h1>Sandboxes</h1>
        {month && (
          <a class="quiet" href={linkToPage("costs")}>
            {formatUsd(month.costUsd)} this month{month.budgetUsd !== null && `, of $${month.budgetUsd}`}
          </a>
        )}
        <a class="button primary" href={linkToPage("new")}>
          New sandbox
        </a>
      </div>
      <div class="row filters">
        <Filter name="search" label="Search by ID or label" />
        <Filter name="state" label="State" options={STATES} />
        <Filter name="sort" label="Order" options={ORDERS} />
      </div>
      <Outcome of={action} />
      <Show of={page}>
        {(found) => (
          <>
            <Table
              head={["ID", "State", "Sleeps", "Created", "Stored", "Cost", "Labels"]}
              rows={found.sandboxes.map(rowOf)}
              empty={search || state ? "No sandbox matches." : "No sandboxes yet."}
            />
            <Pager cursor={found.cursor} />
          </>
        )}
      </Show>
    </>
  );
}
