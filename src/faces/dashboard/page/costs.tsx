import type { ComponentChildren, JSX } from "preact";
import { formatSeconds, formatUsd } from "../../../protocol/format.ts";
import type { Totals } from "../../../protocol/usage.ts";
import { Filter } from "./controls.tsx";
import { useLoad } from "./hooks.ts";
import { type PageProps, Show, Some, Table } from "./parts.tsx";
import { linkToPage } from "./route.ts";

function Shares<Row extends Totals>(props: {
  name: string;
  of: Row[];
  label(row: Row): ComponentChildren;
}): JSX.Element {
  const dearest = Math.max(...props.of.map(({ costUsd }) => costUsd)) || 1;
  const rowOf = (row: Row): ComponentChildren[] => [
    props.label(row),
    <div key="bar" class="bar" style={{ width: `${(row.costUsd / dearest) * 100}%` }} />,
    formatSeconds(row.runningSeconds),
    formatUsd(row.costUsd),
  ];
  return (
    <section class="stack shares">
      <h2>By {props.name.toLowerCase()}</h2>
      <Some of={props.of} step={31}>
        {(shown) => (
          <Table
            head={[props.name, "Share", "Ran for", "Cost"]}
            rows={shown.map(rowOf)}
            empty="Nothing in these days."
          />
        )}
      </Some>
    </section>
  );
}

export function Costs({ client, query }: PageProps): JSX.Element {
  const { from, to, label } = query;
  const loaded = useLoad(JSON.stringify(query), () => client.usage({ from, to, label }), 15_000);
  return (
    <>
      <h1>Costs</h1>
      <div class="row filters">
        <Filter name="label" label="A label's name" />
        <span class="row tight">
          <span class="quiet">From</span> <Filter name="from" label="From" type="date" />
        </span>
        <span class="row tight">
          <span class="quiet">to</span> <Filter name="to" label="To" type="date" />
        </span>
      </div>
      <Show of={loaded}>
        {(usage) => (
          <>
            <p>
              <strong>{formatUsd(usage.costUsd)}</strong> from {usage.from} to {usage.to}, in UTC. This month:{" "}
              <strong>{formatUsd(usage.month.costUsd)}</strong>
              {usage.month.budgetUsd !== null && `, of ${formatUsd(usage.month.budgetUsd)}`}.
            </p>
            <div class="grid wide">
              <Shares name="Day" of={usage.days.toReversed()} label={({ day }) => <time>{day}</time>} />
              <Shares
                name="Label"
                of={usage.labels}
                label={({ key, value }) => (
                  <a class="clipped" href={linkToPage("", { search: `${key}=${value}`.slice(0, 256) })}>
                    {key}={value}
                  </a>
                )}
              />
            </div>
            <small class="quiet">{usage.note} It can be five minutes behind.</small>
          </>
        )}
      </Show>
    </>
  );
}
