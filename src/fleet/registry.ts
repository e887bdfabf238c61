import type {
  Assignment,
  Fleet,
  Idempotency,
  Listed,
  ListQuery,
  ReportReply,
  SandboxReport,
  StorageReport,
} from "../contracts/fleet.ts";
import type { Platform } from "../contracts/platform.ts";
import { seal, unseal } from "../egress/secrets.ts";
import type { fleetOperations } from "../protocol/fleet.ts";
import { LIMITS } from "../protocol/limits.ts";
import type { Input } from "../protocol/operation.ts";
import { earliest } from "../protocol/time.ts";
import type { FleetUsage, Quantities } from "../protocol/usage.ts";
import { costOf, NOTHING, plus } from "../protocol/usage.ts";
import { within } from "../protocol/waiting.ts";
import { applySchema } from "../store/migrations.ts";
import { Assignments } from "./assignments.ts";
import type { Listing } from "./directory.ts";
import { Directory } from "./directory.ts";
import { Ledger } from "./ledger.ts";
import { Pool } from "./pool.ts";
import { FLEET_SCHEMA, upgradeReport } from "./schema.ts";
import type { Post } from "./webhooks.ts";
import { Webhooks } from "./webhooks.ts";

/** A running place is a lease: a holder that has missed two reports is asked whether it still runs. */
const LEASE_MS = 2.5 * LIMITS.reportEveryMs;
const SLEEPER_SILENCE_MS = 50 * 3_600_000;
const RETRY_MS = 60_000;
const REPAIR = { batch: 50, answerMs: 60_000 };
/** Set while every stored token is sealed. */
const TOKENS_SEALED = "tokens sealed";
/** The templates and volumes of release 0.1.0 have no alarm, so they neither report nor move their data until asked something. */
const CATALOG_UNVISITED = "catalog unvisited";

/** The one object that knows of all sandboxes: the list, the running cap, the costs, the pool and the webhook. */
export class RegistryCore implements Fleet {
  readonly #directory: Directory;
  readonly #ledger: Ledger;
  readonly #webhooks: Webhooks;
  readonly #pool: Pool;
  readonly #assignments: Assignments;
  #armedAt: number | undefined;

  constructor(
    private readonly platform: Omit<Platform, "bodies" | "blobs" | "fleet">,
    post: Post,
  ) {
    const { database, clock, config } = platform;
    if (FLEET_SCHEMA.versionOf(database) === 1) database.kv.put(CATALOG_UNVISITED, true);
    applySchema(database, FLEET_SCHEMA);
    this.#directory = new Directory(database.sql);
    this.#ledger = new Ledger(database.sql);
    this.#webhooks = new Webhooks(database.sql, clock, post);
    this.#pool = new Pool(platform);
    this.#assignments = new Assignments(database.sql, clock);
    const canSeal = config.secretsKeys.length > 0;
    if (canSeal === (database.kv.get(TOKENS_SEALED) ?? false)) return;
    if (canSeal) this.#directory.sealTokens((token) => seal(token, config.secretsKeys));
    database.kv.put(TOKENS_SEALED, canSeal);
  }

  async list(query: ListQuery): Promise<{ sandboxes: Listed[]; cursor: string | null }> {
    const { peers, config } = this.platform;
    const { entries, cursor } = this.#directory.list(query);
    // Another class's sandboxes count towards the cap and the costs, but the API could not reach them.
    const reachable = entries.filter(({ summary, objectId }) => peers.objectIdOf(summary.id) === objectId);
    const sandboxes = reachable.map(({ summary, objectId, face, usage, unclaimed = NOTHING }) => ({
      ...summary,
      objectId,
      face: query.face && face && { ...face, token: unseal(face.token, config.secretsKeys) },
      costUsd: costOf(plus(usage, unclaimed, -1), config.fleet.prices),
    }));
    return { sandboxes, cursor };
  }

  usage(asked: Input<typeof fleetOperations.fleetUsage>): FleetUsage {
    const { prices, monthlyBudgetUsd = null } = this.platform.config.fleet;
    const now = this.platform.clock.now();
    const month = { costUsd: this.#ledger.monthUsd(prices, now), budgetUsd: monthlyBudgetUsd };
    return { ...this.#ledger.summarize(asked, prices, now), month };
  }

  describePool(): { size: number; ready: number } {
    return { size: this.platform.config.fleet.pool.size, ready: this.#pool.ready };
  }

  warmPool(): { size: number; ready: number } {
    this.#pool.want();
    this.#arm();
    return this.describePool();
  }

  async assign(fit: string | undefined, fallback: string, idempotency?: Idempotency): Promise<Assignment> {
    const assign = (): Assignment => {
      const id = this.#pool.take(fit);
      return { id: id ?? fallback, warm: id !== undefined };
    };
    const assigned = idempotency ? this.#assignments.once(idempotency, assign) : assign();
    this.#arm();
    return assigned;
  }

  /** Nothing is awaited between counting the places and taking one, so the cap holds under any burst. */
  async report(given: SandboxReport, starting = false): Promise<ReportReply> {
    const { clock, config } = this.platform;
    const now = clock.now();
    const report = upgradeReport(given, now);
    const found = this.#directory.get(report.objectId);
    const before = found?.incarnation === report.incarnation ? found : undefined;
    if (this.#directory.hasDeparted(report.incarnation)) return {};
    const late = !report.gone && before !== undefined && before.serial > report.serial;
    if (late) return starting ? { refusal: this.#full } : {};

    this.#ledger.add(plus(report.usage, before?.usage ?? NOTHING, -1), (before ?? report).summary.labels, now);
    if (config.fleet.webhook) this.#webhooks.enqueue(report);
    const leftUsd = (config.fleet.monthlyBudgetUsd ?? Number.POSITIVE_INFINITY) - this.#monthUsd(now);
    const { refusal, evicting } = starting ? this.#admit(report, found, leftUsd) : {};
    const refused = { ...report, summary: { ...report.summary, state: "asleep" } } as const;
    this.#keep(refusal || evicting ? refused : report, now);
    this.#arm();
    // The place is free only once the warm sandbox has stopped. Until then even a repeat of this report must not get it.
    if (evicting) return (await evicting) ? this.report({ ...given, events: [] }, true) : { refusal: this.#full };
    return { refusal, shareUsd: Number.isFinite(leftUsd) ? leftUsd / Math.max(1, this.#directory.running) : undefined };
  }

  async reportStorage({ kind, name, incarnation, usage, gone }: StorageReport): Promise<void> {
    const { database, clock } = this.platform;
    if (this.#directory.hasDeparted(incarnation)) return;
    const key = `storage:${incarnation}`;
    const more = plus(usage, database.kv.get<Quantities>(key) ?? NOTHING, -1);
    // A report that arrives late has less.
    const late = more.storage < 0 || more.bucket < 0;
    if (!late) this.#ledger.add(more, { [`sandloft:${kind}`]: name }, clock.now());
    if (gone) {
      database.kv.delete(key);
      this.#directory.depart(incarnation, clock.now());
    } else if (!late) database.kv.put(key, usage);
  }

  /** It never throws, since the platform would soon stop retrying. */
  async ring(): Promise<void> {
    const { clock, config, alarm } = this.platform;
    this.#armedAt = undefined;
    try {
      const overdue = this.#directory.takeOverdue(clock.now(), clock.now() + RETRY_MS, REPAIR.batch);
      // A start takes seconds, and must not hold up the webhook.
      this.#pool
        .maintain(this.#room)
        .finally(() => this.#arm())
        .catch(console.error);
      await Promise.all([
        this.#webhooks.deliver(config.fleet.webhook),
        this.#visitCatalog().catch(console.error),
        ...overdue.map((id) => this.#repair(id).catch(console.error)),
      ]);
      this.#armedAt = undefined;
      this.#arm();
    } catch (error) {
      console.error(error);
      alarm.set(clock.now() + RETRY_MS);
    }
  }

  get #room(): number {
    return this.platform.config.fleet.maxRunning - this.#directory.running;
  }

  #monthUsd(now: number): number {
    const { monthlyBudgetUsd, prices } = this.platform.config.fleet;
    return monthlyBudgetUsd === undefined ? 0 : this.#ledger.monthUsd(prices, now);
  }

  /** Whether a sandbox may start. A warm sandbox gives up its place to any other. */
  #admit(
    report: SandboxReport,
    found: Listing | undefined,
    leftUsd: number,
  ): Pick<ReportReply, "refusal"> & { evicting?: Promise<boolean> } {
    const { monthlyBudgetUsd } = this.platform.config.fleet;
    if (leftUsd <= 0) {
      const message = `The deployment has used its monthly budget of $${monthlyBudgetUsd}. Saved files can still be read. Raise SANDLOFT_MONTHLY_BUDGET_USD to go on.`;
      return { refusal: { code: "BUDGET_EXCEEDED", message } };
    }
    if ((found?.summary.state ?? "asleep") !== "asleep" || this.#room > 0) return {};
    const evicting = report.pooled ? undefined : this.#pool.evict();
    return evicting ? { evicting } : { refusal: this.#full };
  }

  get #full(): ReportReply["refusal"] {
    const { maxRunning } = this.platform.config.fleet;
    const message = `${maxRunning} sandboxes are running, which is the cap. Put one to sleep, or raise SANDLOFT_MAX_RUNNING.`;
    return { code: "TOO_MANY_RUNNING", message };
  }

  #keep({ events: _, gone, face, ...entry }: SandboxReport, now: number): void {
    const { state, id } = entry.summary;
    if (gone) {
      this.#directory.remove(entry.objectId);
      this.#directory.depart(entry.incarnation, now);
    } else {
      const stored = face && { ...face, token: seal(face.token ?? "", this.platform.config.secretsKeys) };
      this.#directory.put({ ...entry, face: stored }, now + (state === "asleep" ? SLEEPER_SILENCE_MS : LEASE_MS));
    }
    if (entry.pooled && (gone || state !== "running")) this.#pool.forget(id);
  }

  async #repair(objectId: string): Promise<void> {
    const { clock, peers } = this.platform;
    const { incarnation } = this.#directory.get(objectId) ?? {};
    const limit = { ms: REPAIR.answerMs, error: () => new Error("A sandbox did not answer the Registry.") };
    const exists = await within(clock, limit, () => peers.sandboxByObjectId(objectId).reportNow());
    if (!exists && this.#directory.get(objectId)?.incarnation === incarnation) this.#directory.remove(objectId);
  }

  async #visitCatalog(): Promise<void> {
    const { database, clock, peers } = this.platform;
    if (!database.kv.get(CATALOG_UNVISITED)) return;
    const limit = { ms: REPAIR.answerMs, error: () => new Error("The catalog did not answer the Registry.") };
    await within(clock, limit, () => peers.catalog().visitAll());
    database.kv.delete(CATALOG_UNVISITED);
  }

  /** Only ever brings the alarm forward. */
  #arm(): void {
    const { database, clock } = this.platform;
    const visitAt = database.kv.get(CATALOG_UNVISITED) ? clock.now() + RETRY_MS : undefined;
    const at = earliest(visitAt, this.#directory.nextDueAt, this.#webhooks.nextAt, this.#pool.nextAt(this.#room));
    if (at === undefined || at >= (this.#armedAt ?? Number.POSITIVE_INFINITY)) return;
    this.#armedAt = at;
    this.platform.alarm.set(at);
  }
}
