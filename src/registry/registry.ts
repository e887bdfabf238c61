import { DurableObject } from "cloudflare:workers";
import { Hono } from "hono";
import { namespaceOf, type SandboxNamespace } from "../platform/namespace.ts";
import { afterUpload } from "../platform/unread.ts";
import { type Variables, variablesOf } from "../platform/variables.ts";
import { type Fit, fleetOperations, type Listed, type Query, type Report, type Standing } from "../protocol/fleet.ts";
import { LIMITS } from "../protocol/limits.ts";
import { answerErrors, serve } from "../protocol/serve.ts";
import { costOf, NOTHING, plus } from "../protocol/usage.ts";
import { reach } from "../sandbox/shelves/peers.ts";
import { DIRECTORY_SCHEMA, Directory } from "./directory.ts";
import { LEDGER_SCHEMA, Ledger } from "./ledger.ts";
import { POOL_SCHEMA, Pool } from "./pool.ts";
import { WEBHOOKS_SCHEMA, Webhooks } from "./webhooks.ts";

/** Step n takes the schema from version n to n + 1. A released step never changes: add one. */
const MIGRATIONS = [[...DIRECTORY_SCHEMA, ...LEDGER_SCHEMA, ...POOL_SCHEMA, ...WEBHOOKS_SCHEMA]];

/** A running place is a lease: a holder that has missed two reports is asked whether it still runs. */
const LEASE_MS = 2.5 * LIMITS.reportEveryMs;
const SLEEPER_SILENCE_MS = 50 * 3_600_000;
const RETRY_MS = 60_000;
const REPAIR_BATCH = 50;

/** `key=value`, `key:value` or a bare key. */
function labelOf(text: string): [string, string?] {
  const at = text.includes("=") ? text.indexOf("=") : text.indexOf(":");
  return at < 0 ? [text] : [text.slice(0, at), text.slice(at + 1)];
}

/** The one object that knows of all sandboxes: the list, the running cap, the costs, the pool and the webhook. */
export class Registry extends DurableObject<{ Sandbox: SandboxNamespace }> {
  readonly #directory = new Directory(this.ctx.storage.sql);
  readonly #ledger = new Ledger(this.ctx.storage.sql);
  readonly #webhooks = new Webhooks(this.ctx.storage.sql);
  readonly #pool = new Pool(
    this.ctx.storage.sql,
    this.ctx.storage.kv,
    () => this.#variables,
    (id) => reach(this.env.Sandbox, this.env.Sandbox.idFromName(id), "sandbox"),
  );
  readonly #routes = new Hono<{ Bindings: object }>();
  #armedAt: number | undefined;

  constructor(ctx: DurableObjectState, env: { Sandbox: SandboxNamespace }) {
    super(ctx, env);
    const { storage } = ctx;
    const steps = MIGRATIONS.slice(storage.kv.get<number>("schema") ?? 0);
    storage.transactionSync(() => {
      for (const statement of steps.flat()) storage.sql.exec(statement);
      if (steps.length > 0) storage.kv.put("schema", MIGRATIONS.length);
    });
    const pool = (): { size: number; ready: number } => ({
      size: this.#variables.WARM_POOL_SIZE,
      ready: this.#pool.ready,
    });
    answerErrors(this.#routes);
    serve(this.#routes, fleetOperations, {
      listSandboxes: ({ state, label, cursor, limit = 100 }) => {
        const page = this.list({ states: state, labels: label?.map(labelOf), cursor, limit });
        return { ...page, sandboxes: page.sandboxes.map(({ objectId: _, e2b: __, ...summary }) => summary) };
      },
      fleetUsage: (asked) => {
        const { SANDLOFT_PRICES: prices, SANDLOFT_MONTHLY_BUDGET_USD: budgetUsd = null } = this.#variables;
        const month = { costUsd: this.#ledger.monthUsd(prices, Date.now()), budgetUsd };
        return { ...this.#ledger.summarize(asked, prices, Date.now()), month };
      },
      getPool: pool,
      warmPool: () => {
        this.#pool.want();
        this.#arm();
        return pool();
      },
    });
  }

  override async fetch(request: Request): Promise<Response> {
    return afterUpload(request, this.#routes.fetch(request, {}));
  }

  list(query: Query): { sandboxes: Listed[]; cursor: string | null } {
    const { entries, cursor } = this.#directory.list(query);
    // Another class's sandboxes count towards the cap and the costs, but the API could not reach them.
    const reachable = entries.filter(
      ({ summary, objectId }) => this.env.Sandbox.idFromName(summary.id).toString() === objectId,
    );
    const sandboxes = reachable.map(({ summary, objectId, e2b, usage, unclaimed = NOTHING }) => ({
      ...summary,
      objectId,
      e2b,
      costUsd: costOf(plus(usage, unclaimed, -1), this.#variables.SANDLOFT_PRICES),
    }));
    return { sandboxes, cursor };
  }

  assign(fit: Fit | undefined, fallback: string, key?: string): { id: string; warm: boolean } {
    const assigned = this.#pool.assign(fit, fallback, key);
    this.#arm();
    return assigned;
  }

  /** Nothing is awaited between counting the places and taking one, so the cap holds under any burst. */
  async report(report: Report, starting = false): Promise<Standing> {
    const { events: _, gone, ...entry } = report;
    const { SANDLOFT_MAX_RUNNING: cap, SANDLOFT_MONTHLY_BUDGET_USD: budget, SANDLOFT_PRICES: prices } = this.#variables;
    const found = this.#directory.get(report.objectId);
    const before = found?.incarnation === report.incarnation ? found : undefined;
    const now = Date.now();
    // A last report comes again if its reply was lost, and was counted the first time.
    if (before || !gone)
      this.#ledger.add(plus(report.usage, before?.usage ?? NOTHING, -1), (before ?? report).summary.labels, now);
    if (this.#variables.SANDLOFT_WEBHOOK_URL) this.#webhooks.enqueue(report);

    const leftUsd = budget === undefined ? undefined : budget - this.#ledger.monthUsd(prices, now);
    let refusal: Standing["refusal"];
    let evicting: Promise<void> | undefined;
    if (starting && leftUsd !== undefined && leftUsd <= 0) {
      const message = `The deployment has used its monthly budget of $${budget}. Saved files can still be read. Raise SANDLOFT_MONTHLY_BUDGET_USD to go on.`;
      refusal = { code: "BUDGET_EXCEEDED", message };
    } else if (starting && (found?.summary.state ?? "asleep") === "asleep" && this.#directory.running >= cap) {
      evicting = report.pooled ? undefined : this.#pool.evict();
      const message = `${cap} sandboxes are running, which is the cap. Put one to sleep, or raise SANDLOFT_MAX_RUNNING.`;
      if (!evicting) refusal = { code: "TOO_MANY_RUNNING", message };
    }
    if (refusal) entry.summary.state = "asleep";
    if (gone) this.#directory.remove(report.objectId);
    else this.#directory.put(entry, now + (entry.summary.state === "asleep" ? SLEEPER_SILENCE_MS : LEASE_MS));
    if (report.pooled && (gone || entry.summary.state !== "running")) this.#pool.forget(entry.summary.id);
    this.#arm();
    await evicting;
    return { refusal, shareUsd: leftUsd === undefined ? undefined : leftUsd / Math.max(1, this.#directory.running) };
  }

  override async alarm(): Promise<void> {
    this.#armedAt = undefined;
    try {
      const { SANDLOFT_WEBHOOK_URL: url, SANDLOFT_WEBHOOK_SECRET: secret } = this.#variables;
      const overdue = this.#directory.takeOverdue(Date.now(), Date.now() + RETRY_MS, REPAIR_BATCH);
      // A start takes seconds, and must not hold up the webhook.
      this.ctx.waitUntil(this.#pool.maintain(this.#room).finally(() => this.#arm()));
      await Promise.all([
        this.#webhooks.deliver(url, secret),
        ...overdue.map((id) => this.#repair(id).catch(console.error)),
      ]);
      this.#armedAt = undefined;
      this.#arm();
    } catch (error) {
      console.error(error);
      await this.ctx.storage.setAlarm(Date.now() + RETRY_MS);
    }
  }

  get #variables(): Variables {
    return variablesOf(this.env);
  }

  get #room(): number {
    return this.#variables.SANDLOFT_MAX_RUNNING - this.#directory.running;
  }

  async #repair(objectId: string): Promise<void> {
    const namespace = namespaceOf(objectId, this.env, this.ctx.exports);
    const { incarnation } = this.#directory.get(objectId) ?? {};
    const exists = await reach(namespace, namespace.idFromString(objectId), "sandbox").reportNow();
    if (!exists && this.#directory.get(objectId)?.incarnation === incarnation) this.#directory.remove(objectId);
  }

  /** Only ever brings the alarm forward. */
  #arm(): void {
    const times = [this.#directory.nextDueAt, this.#webhooks.nextAt, this.#pool.nextAt(this.#room)];
    const at = Math.min(...times.filter((time) => time !== undefined));
    if (at >= (this.#armedAt ?? Number.POSITIVE_INFINITY)) return;
    this.#armedAt = at;
    this.ctx.storage.setAlarm(at).catch(console.error);
  }
}
