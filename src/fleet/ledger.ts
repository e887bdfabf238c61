import type { Sql } from "../contracts/database.ts";
import {
  billOf,
  costOf,
  type FleetUsage,
  type Prices,
  QUANTITY_NAMES,
  type Quantities,
  totalsOf,
} from "../protocol/usage.ts";

const COLUMNS = QUANTITY_NAMES.join(", ");
const SUMS = QUANTITY_NAMES.map((name) => `total(${name}) AS ${name}`).join(", ");
const DAY_MS = 86_400_000;
const MOST_LABELS = 1000;

function dayOf(time: number): string {
  return new Date(time).toISOString().slice(0, 10);
}

/** What was used, by day and by label. It outlives the sandboxes. The row with an empty key is the day's total. */
export class Ledger {
  constructor(private readonly sql: Sql) {}

  add(used: Quantities, labels: Record<string, string>, now: number): void {
    const amounts = QUANTITY_NAMES.map((name) => Math.max(0, used[name]));
    if (amounts.every((amount) => amount === 0)) return;
    const increase = QUANTITY_NAMES.map((name) => `${name} = ${name} + excluded.${name}`).join(", ");
    const query = `INSERT INTO ledger (key, value, day, ${COLUMNS}) VALUES (?, ?, ?${", ?".repeat(amounts.length)})
      ON CONFLICT DO UPDATE SET ${increase}`;
    for (const label of [["", ""], ...Object.entries(labels)]) this.sql.exec(query, ...label, dayOf(now), ...amounts);
  }

  monthUsd(prices: Prices, now: number): number {
    return costOf(this.#total(`${dayOf(now).slice(0, 8)}01`, dayOf(now)), prices);
  }

  summarize(
    asked: { from?: string; to?: string; label?: string },
    prices: Prices,
    now: number,
  ): Omit<FleetUsage, "month"> {
    const { to = dayOf(now), from = dayOf(Date.parse(to) - 29 * DAY_MS), label } = asked;
    const days = this.sql.exec<Quantities & { day: string }>(
      `SELECT day, ${COLUMNS} FROM ledger WHERE key = '' AND day BETWEEN ? AND ? ORDER BY day`,
      from,
      to,
    );
    const cost = Object.keys(prices).map((name) => `total(${name}) * ?`);
    const labels = this.sql.exec<Quantities & { key: string; value: string }>(
      `SELECT key, value, ${SUMS} FROM ledger WHERE key ${label ? "=" : ">"} ? AND day BETWEEN ? AND ?
       GROUP BY key, value ORDER BY ${cost.join(" + ")} DESC LIMIT ${MOST_LABELS}`,
      ...[label ?? "", from, to, ...Object.values(prices)],
    );
    return {
      from,
      to,
      days: days.toArray().map((row) => ({ day: row.day, ...totalsOf(row, prices) })),
      labels: labels.toArray().map((row) => ({ key: row.key, value: row.value, ...totalsOf(row, prices) })),
      ...billOf(this.#total(from, to), prices),
    };
  }

  #total(from: string, to: string): Quantities {
    return this.sql
      .exec<Quantities>(`SELECT ${SUMS} FROM ledger WHERE key = '' AND day BETWEEN ? AND ?`, from, to)
      .one();
  }
}
