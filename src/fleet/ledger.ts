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
  /** What follows FROM in a query of its rows. A condition comes next. */
  readonly #rows: string;
  readonly #own: string[];

  /** Without a tenant, it is the whole deployment's. */
  constructor(
    private readonly sql: Sql,
    tenant?: string,
  ) {
    [this.#rows, this.#own] =
      tenant === undefined ? ["ledger WHERE", []] : ["tenant_ledger WHERE tenant = ? AND", [tenant]];
  }

  erase(): void {
    this.sql.exec(`DELETE FROM ${this.#rows} 1`, ...this.#own);
  }

  add(used: Quantities, labels: Record<string, string>, now: number): void {
    const amounts = QUANTITY_NAMES.map((name) => Math.max(0, used[name]));
    if (amounts.every((amount) => amount === 0)) return;
    const increase = QUANTITY_NAMES.map((name) => `${name} = ${name} + excluded.${name}`).join(", ");
    const into = this.#own.length > 0 ? "tenant_ledger (tenant, " : "ledger (";
    const query = `INSERT INTO ${into}key, value, day, ${COLUMNS}) VALUES (?, ?, ?${", ?".repeat(this.#own.length + amounts.length)})
      ON CONFLICT DO UPDATE SET ${increase}`;
    for (const label of [["", ""], ...Object.entries(labels)])
      this.sql.exec(query, ...this.#own, ...label, dayOf(now), ...amounts);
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
      `SELECT day, ${COLUMNS} FROM ${this.#rows} key = '' AND day BETWEEN ? AND ? ORDER BY day`,
      ...this.#own,
      from,
      to,
    );
    const cost = Object.keys(prices).map((name) => `total(${name}) * ?`);
    const labels = this.sql.exec<Quantities & { key: string; value: string }>(
      `SELECT key, value, ${SUMS} FROM ${this.#rows} key ${label ? "=" : ">"} ? AND day BETWEEN ? AND ?
       GROUP BY key, value ORDER BY ${cost.join(" + ")} DESC LIMIT ${MOST_LABELS}`,
      ...[...this.#own, label ?? "", from, to, ...Object.values(prices)],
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
      .exec<Quantities>(`SELECT ${SUMS} FROM ${this.#rows} key = '' AND day BETWEEN ? AND ?`, ...this.#own, from, to)
      .one();
  }
}
