// Uploads a CSV, analyses it with pandas and saves a chart. With `npm start` running:
//   node --env-file=.dev.vars examples/csv-chart/analyse.mjs [chart.png]
import { writeFileSync } from "node:fs";

const { SANDLOFT_URL = "http://localhost:8787", SANDLOFT_API_KEY } = process.env;
const chartPath = process.argv[2] ?? "chart.png";

async function call(method, path, body) {
  const headers = { authorization: `Bearer ${SANDLOFT_API_KEY}` };
  const response = await fetch(`${SANDLOFT_URL}/v1/sandboxes${path}`, { method, headers, body });
  const reply = response.status === 204 ? undefined : await response.json();
  if (!response.ok) throw new Error(reply.error.message);
  return reply;
}

/** Made-up orders, 20 MB of them: each region has its own growth, and all peak in December. */
function orders() {
  const regions = ["north", "south", "east", "west"];
  const rows = ["order,date,region,amount"];
  for (let order = 0; order < 700_000; order++) {
    const day = Math.floor(order / 4) % 730;
    const date = new Date(Date.UTC(2025, 0, 1 + day));
    const amount = 20 + Math.random() * 20 + (day / 60) * (order % 4) + (date.getUTCMonth() === 11 ? 25 : 0);
    rows.push([order, date.toISOString().slice(0, 10), regions[order % 4], amount.toFixed(2)].join());
  }
  return rows.join("\n");
}

const { id } = await call("POST", "", "{}");

async function run(code) {
  const cell = await call("POST", `/${id}/code`, JSON.stringify({ code }));
  if (cell.error) throw new Error(cell.error.traceback.join("\n"));
  return cell.results[0];
}

try {
  const { size } = await call("PUT", `/${id}/files?path=orders.csv`, orders());
  console.log(`Uploaded ${(size / 1e6).toFixed(1)} MB`);

  const table = await run(`import pandas as pd
orders = pd.read_csv("orders.csv", parse_dates=["date"])
orders.groupby("region").amount.agg(["count", "mean"]).round(2)`);
  console.log(table.text);

  const chart = await run(`monthly = orders.pivot_table("amount", pd.Grouper(key="date", freq="MS"), "region")
monthly.plot(title="Mean order by month", ylabel="amount", figsize=(9, 4));`);
  writeFileSync(chartPath, Buffer.from(chart.png, "base64"));
  console.log(`Saved ${chartPath}`);
} finally {
  await call("DELETE", `/${id}`);
}
