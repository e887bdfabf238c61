import { Trail } from "../catalog/audit-trail.ts";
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
import { noTenant } from "../protocol/tenants.ts";
import { earliest } from "../protocol/time.ts";
import type { FleetUsage, Quantities } from "../protocol/usage.ts";
import { costOf, NOTHING, plus } from "../protocol/usage.ts";
import { within } from "../protocol/waiting.ts";
import { applySchema } from "../store/migrations.ts";
import type { Room } from "./admission.ts";
import { deploymentBudget, deploymentPlaces, tenantBudget, tenantPlaces } from "./admission.ts";
import { Assignments } from "./assignments.ts";
import type { Listing } from "./directory.ts";
import { Directory } from "./directory.ts";
import { Ledger } from "./ledger.ts";
import { Pool } from "./pool.ts";
import { FLEET_SCHEMA, upgradeReport } from "./schema.ts";
import { Tenants } from "./tenants.ts";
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
  readonly tenants: Tenants;
  readonly trail: Trail;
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
    this.tenants = new Tenants(this.#directory, platform);
    this.trail = new Trail(platform);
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
    const { entries, cursor } = this.#directory.list(query, config.fleet.prices);
    // Another class's sandboxes count towards the cap and the costs, but the API could not reach them.
    const reachable = entries.filter(
      ({ summary, objectId }) => peers.of(summary.tenant).objectIdOf(summary.id) === objectId,
    );
    const sandboxes = reachable.map(({ summary, objectId, face, usage, unclaimed = NOTHING }) => ({
      ...summary,
      objectId,
      face: query.face && face && { ...face, token: unseal(face.token, config.secretsKeys) },
      costUsd: costOf(plus(usage, unclaimed, -1), config.fleet.prices),
    }));
    return { sandboxes, cursor };
  }

  /** Of a tenant, or of the whole deployment. */
  usage(asked: Input<typeof fleetOperations.fleetUsage>, tenant?: string): FleetUsage {
    const { prices, monthlyBudgetUsd = null } = this.platform.config.fleet;
    const now = this.platform.clock.now();
    const budgetUsd = tenant === undefined ? monthlyBudgetUsd : this.tenants.get(tenant).monthlyBudgetUsd;
    const ledger = new Ledger(this.platform.database.sql, tenant);
    return { ...ledger.summarize(asked, prices, now), month: { costUsd: ledger.monthUsd(prices, now), budgetUsd } };
  }

  deleteTenant(id: string): void {
    this.tenants.delete(id);
    this.#arm();
  }

  describePool(): { size: number; ready: number } {
    return { size: this.platform.config.fleet.pool.size, ready: this.#pool.ready };
  }

  warmPool(): { size: number; ready: number } {
    this.#pool.want();
    this.#arm();
    return this.describePool();
  }

  emptyPool(): Promise<void> {
    return this.#pool.empty();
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
    const { tenant } = report.summary;
    const full = (): ReportReply => ({ refusal: this.#places(tenant).refusal });
    if (late) return starting ? full() : {};

    this.#charge(tenant, plus(report.usage, before?.usage ?? NOTHING, -1), (before ?? report).summary.labels);
    if (config.fleet.webhook) this.#webhooks.enqueue(report);
    const orphaned = (tenant !== undefined && !this.tenants.limitsOf(tenant)) || undefined;
    const budgets = this.#budgets(tenant);
    const spent = budgets.find(({ left }) => left <= 0)?.refusal;
    const { refusal, evicting } = starting ? this.#admit(report, found, spent) : {};
    const refused = { ...report, summary: { ...report.summary, state: "asleep" } } as const;
    this.#keep(refusal || evicting ? refused : report, now);
    this.#arm();
    // The place is free only once the warm sandbox has stopped. Until then even a repeat of this report must not get it.
    if (evicting) return (await evicting) ? this.report({ ...given, events: [] }, true) : full();
    const shares = budgets.map(({ left, sharers }) => left / Math.max(1, sharers()));
    return {
      refusal,
      orphaned,
      overBudget: spent?.message,
      shareUsd: shares.length > 0 ? Math.min(...shares) : undefined,
    };
  }

  async reportStorage({ kind, name, tenant, incarnation, usage, gone }: StorageReport): Promise<void> {
    const { database, clock } = this.platform;
    if (this.#directory.hasDeparted(incarnation)) return;
    const key = `storage:${incarnation}`;
    const more = plus(usage, database.kv.get<Quantities>(key) ?? NOTHING, -1);
    // A report that arrives late has less.
    const late = more.storage < 0 || more.bucket < 0;
    if (!late) this.#charge(tenant, more, { [`sandloft:${kind}`]: name });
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
      void this.tenants.sweep().finally(() => this.#arm());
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

  /** The deployment's bill has a tenant's costs under one label, and the tenant's own has them under the sandbox's labels. */
  #charge(tenant: string | undefined, used: Quantities, labels: Record<string, string>): void {
    const now = this.platform.clock.now();
    this.#ledger.add(used, tenant === undefined ? labels : { "sandloft:tenant": tenant }, now);
    if (tenant !== undefined) this.tenants.ledgerOf(tenant)?.add(used, labels, now);
  }

  /** The monthly budgets that apply, each with how many running sandboxes share what is left of it. */
  #budgets(tenant: string | undefined): (Room & { sharers(): number })[] {
    const { monthlyBudgetUsd: all, prices } = this.platform.config.fleet;
    const now = this.platform.clock.now();
    const budgets: (Room & { sharers(): number })[] = [];
    const own = tenant === undefined ? null : (this.tenants.limitsOf(tenant)?.monthlyBudgetUsd ?? null);
    if (tenant !== undefined && own !== null) {
      const spentUsd = this.tenants.ledgerOf(tenant)?.monthUsd(prices, now) ?? 0;
      budgets.push({ ...tenantBudget(own, spentUsd), sharers: () => this.#directory.runningOf(tenant) });
    }
    if (all !== undefined) {
      const room = deploymentBudget(all, this.#ledger.monthUsd(prices, now), tenant !== undefined);
      budgets.push({ ...room, sharers: () => this.#directory.running });
    }
    return budgets;
  }

  #places(tenant: string | undefined): Room {
    return deploymentPlaces(this.platform.config.fleet, this.#directory.running, tenant !== undefined);
  }

  /** Whether a sandbox may start. A warm sandbox gives up its place to any other. */
  #admit(
    report: SandboxReport,
    found: Listing | undefined,
    spent: ReportReply["refusal"],
  ): Pick<ReportReply, "refusal"> & { evicting?: Promise<boolean> } {
    const { tenant } = report.summary;
    const limits = tenant === undefined ? undefined : this.tenants.limitsOf(tenant);
    if (tenant !== undefined && !limits)
      return { refusal: { code: "TENANT_NOT_FOUND", message: noTenant(tenant).message } };
    if (spent) return { refusal: spent };
    if ((found?.summary.state ?? "asleep") !== "asleep") return {};
    const own = tenant && limits && tenantPlaces(this.platform.config.fleet, limits, this.#directory.runningOf(tenant));
    if (own && own.left <= 0) return { refusal: own.refusal };
    const { left, refusal } = this.#places(tenant);
    if (left > 0) return {};
    const evicting = report.pooled ? undefined : this.#pool.evict();
    return evicting ? { evicting } : { refusal };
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
    const at = earliest(
      visitAt,
      this.tenants.sweepAt,
      this.#directory.nextDueAt,
      this.#webhooks.nextAt,
      this.#pool.nextAt(this.#room),
    );
    if (at === undefined || at >= (this.#armedAt ?? Number.POSITIVE_INFINITY)) return;
    this.#armedAt = at;
    this.platform.alarm.set(at);
  }
}
