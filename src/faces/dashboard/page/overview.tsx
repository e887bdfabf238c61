import type { JSX } from "preact";
import { formatBytes, formatLabels, formatSeconds, formatUsd } from "../../../protocol/format.ts";
import type { Metrics } from "../../../protocol/usage.ts";
import { useLoad } from "./hooks.ts";
import { Empty, Show, Table, type TabProps, When } from "./parts.tsx";

const [WIDTH, HEIGHT] = [300, 80];

interface ChartProps {
  title: string;
  samples: Metrics["samples"];
  field: "cpuPercent" | "memoryBytes" | "costUsd";
  format(value: number): string;
}

/** From zero to a little over the highest value, so that heights compare truly. */
function Chart({ title, samples, field, format }: ChartProps): JSX.Element {
  const values = samples.map((sample) => sample[field]);
  const times = samples.map(({ at }) => Date.parse(at));
  const [start = 0, latest = 0, peak] = [times[0], values.at(-1), Math.max(...values)];
  const spanMs = Math.max(1, (times.at(-1) ?? 0) - start);
  const yOf = (value: number): number => HEIGHT - (value / (peak * 1.1 || 1)) * HEIGHT;
  const line = `${values.map((value, i) => `${(((times[i] ?? 0) - start) / spanMs) * WIDTH},${yOf(value)}`).join(" ")} ${WIDTH},${yOf(latest)}`;
  return (
    <figure class="card chart">
      <figcaption>
        {title} <strong>{format(latest)}</strong>
      </figcaption>
      <svg
        viewBox={`0 0 ${WIDTH} ${HEIGHT}`}
        preserveAspectRatio="none"
        role="img"
        aria-label={`${title}: now ${format(latest)}, at most ${format(peak)}`}
      >
        <polygon points={`0,${HEIGHT} ${line} ${WIDTH},${HEIGHT}`} />
        <polyline points={line} />
      </svg>
      <small class="quiet">
        Last {formatSeconds(spanMs / 1000)}, at most {format(peak)}
      </small>
    </figure>
  );
}

export function Overview({ sandbox, info }: TabProps): JSX.Element {
  const loaded = useLoad("overview", () => Promise.all([sandbox.api.call("metrics", {}), sandbox.usage()]), 5000);
  const facts: [string, JSX.Element | string][] = [
    ["Sleeps", <When key="sleep" time={info.sleepAt} none={info.state === "asleep" ? "asleep now" : "never"} />],
    ["Destroyed", <When key="destroy" time={info.destroyAt} />],
    ["Last saved", <When key="saved" time={info.savedAt} none="not yet" />],
    ["Keeps", `${info.persist.join(", ") || "nothing"} (${formatBytes(info.storedBytes)})`],
    ["Machine", `${info.size}, image ${info.image ?? "default"}`],
    [
      "Round trip",
      info.location
        ? `${info.location.roundTripMs} ms to ${info.location.site ?? "the container"}`
        : "not measured yet",
    ],
    ["Budget", info.budgetUsd === null ? "none" : formatUsd(info.budgetUsd)],
    ["Labels", formatLabels(info.labels) || "none"],
  ];
  return (
    <Show of={loaded}>
      {([{ samples }, usage]) => (
        <>
          {samples.length === 0 ? (
            <Empty>Charts show while the sandbox runs.</Empty>
          ) : (
            <div class="grid">
              <Chart title="CPU" samples={samples} field="cpuPercent" format={(percent) => `${Math.round(percent)}%`} />
              <Chart title="Memory" samples={samples} field="memoryBytes" format={formatBytes} />
              <Chart title="Cost" samples={samples} field="costUsd" format={formatUsd} />
            </div>
          )}
          <div class="grid wide">
            <dl class="card">
              {facts.map(([name, value]) => (
                <div key={name}>
                  <dt>{name}</dt>
                  <dd>{value}</dd>
                </div>
              ))}
            </dl>
            <div>
              <Table
                head={["Item", "Used", "Cost"]}
                empty=""
                rows={[
                  ...Object.entries(usage.items).map(([name, item]) => [
                    name,
                    `${Number(item.quantity.toPrecision(3)).toLocaleString("en", { maximumFractionDigits: 4 })} ${item.unit}`,
                    formatUsd(item.costUsd),
                  ]),
                  ["total", `${formatSeconds(usage.runningSeconds)} running`, formatUsd(usage.costUsd)],
                ]}
              />
              <small class="quiet">{usage.note}</small>
            </div>
          </div>
        </>
      )}
    </Show>
  );
}
