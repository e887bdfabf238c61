import { hashOfKey, presenceOf } from "../catalog/key.ts";
import type { Sql } from "../contracts/database.ts";
import type { Platform } from "../contracts/platform.ts";
import { randomName } from "../protocol/bytes.ts";
import { toMs } from "../protocol/duration.ts";
import { interrupted, SandloftError } from "../protocol/errors.ts";
import { Lock } from "../protocol/lock.ts";
import type { Input, Output } from "../protocol/operation.ts";
import { KEY_SCOPES } from "../protocol/operation.ts";
import type { KeyInfo, TenantInfo, TenantLimits, tenantOperations } from "../protocol/tenants.ts";
import { KEY_TRUST_MS, noTenant } from "../protocol/tenants.ts";
import { iso, isoOrNull } from "../protocol/time.ts";
import { within } from "../protocol/waiting.ts";
import type { Directory } from "./directory.ts";
import { Ledger } from "./ledger.ts";

const PAGE = 100;
const SWEEP = { sandboxes: 20, answerMs: 5 * 60_000, retryMs: 5000 };
const KEY_ANSWER_MS = 20_000;
/** By then no Worker still trusts a deleted tenant's key, so nothing more can be made in its name. */
const QUIET_AFTER_MS = KEY_TRUST_MS + 5000;

type Operations = typeof tenantOperations;
type Row = {
  id: string;
  created_at: number;
  max_running: number | null;
  budget_usd: number | null;
  deleted_at: number | null;
};

/** The tenants and their keys. A key is listed here before its own object has it, and after that has dropped it. */
export class Tenants {
  readonly #sql: Sql;
  /** So that no key's object is filled after a revocation has cleared it. */
  readonly #turns = new Lock();
  readonly #sweeping = new Set<string>();

  constructor(
    private readonly directory: Directory,
    private readonly platform: Pick<Platform, "database" | "clock" | "config" | "peers">,
  ) {
    this.#sql = platform.database.sql;
  }

  /** Nothing for one that does not exist, or is being deleted. */
  limitsOf(id: string): TenantLimits | undefined {
    const row = this.#row(id);
    return row?.deleted_at === null ? { maxRunning: row.max_running, monthlyBudgetUsd: row.budget_usd } : undefined;
  }

  /** Nothing for one that does not exist, so that a late report leaves no rows behind. */
  ledgerOf(id: string): Ledger | undefined {
    return this.#row(id) && new Ledger(this.#sql, id);
  }

  create({ id, maxRunning = null, monthlyBudgetUsd = null }: Input<Operations["createTenant"]>): Promise<TenantInfo> {
    return this.#turns.run(async () => {
      const existing = this.#row(id);
      if (existing) {
        const why = existing.deleted_at === null ? "already exists" : "is still being deleted. Try again in a minute";
        throw new SandloftError("TENANT_EXISTS", `Tenant '${id}' ${why}.`);
      }
      // A Worker's calls in this name may have left entries since the last such tenant was deleted.
      while (!(await this.#ask(() => this.platform.peers.audit().forget(id))));
      // First, since a tenant without this could not be acted for, nor created again.
      await this.#ask(() => this.platform.peers.key(presenceOf(id)).put({ tenant: id, keyId: "", scopes: [] }));
      const values = [id, this.platform.clock.now(), maxRunning, monthlyBudgetUsd];
      this.#sql.exec("INSERT INTO tenants VALUES (?, ?, ?, ?, NULL, NULL)", ...values);
      return this.get(id);
    });
  }

  get(id: string): TenantInfo {
    const row = this.#row(id);
    if (!row) throw noTenant(id);
    return this.#describe(row);
  }

  list(cursor = ""): Output<Operations["listTenants"]> {
    const rows = this.#sql.exec<Row>("SELECT * FROM tenants WHERE id > ? ORDER BY id LIMIT ?", cursor, PAGE).toArray();
    return { tenants: rows.map((row) => this.#describe(row)), cursor: rows[PAGE - 1]?.id ?? null };
  }

  update({ id, ...changes }: Input<Operations["updateTenant"]>): TenantInfo {
    const { maxRunning, monthlyBudgetUsd } = { ...this.#require(id), ...changes };
    this.#sql.exec("UPDATE tenants SET max_running = ?, budget_usd = ? WHERE id = ?", maxRunning, monthlyBudgetUsd, id);
    return this.get(id);
  }

  /** The alarm does the rest. */
  delete(id: string): void {
    this.get(id);
    this.#sql.exec(
      "UPDATE tenants SET deleted_at = coalesce(deleted_at, ?1), sweep_at = ?1 WHERE id = ?2",
      this.platform.clock.now(),
      id,
    );
  }

  createKey({
    id: tenant,
    name,
    scopes = [...KEY_SCOPES],
    expiresIn,
  }: Input<Operations["createKey"]>): Promise<KeyInfo & { key: string }> {
    const { clock, peers } = this.platform;
    return this.#turns.run(async () => {
      this.#require(tenant);
      const [id, key] = [`key_${randomName(16)}`, `e2b_${crypto.getRandomValues(new Uint8Array(32)).toHex()}`];
      const expires = expiresIn === undefined ? undefined : clock.now() + toMs(expiresIn);
      const info: KeyInfo = {
        id,
        name,
        scopes: [...new Set(scopes)],
        createdAt: iso(clock.now()),
        expiresAt: isoOrNull(expires),
      };
      this.#sql.exec("INSERT INTO keys VALUES (?, ?, ?, ?)", tenant, id, hashOfKey(key), JSON.stringify(info));
      await this.#ask(() => peers.key(hashOfKey(key)).put({ tenant, keyId: id, scopes: info.scopes, expires }));
      return { ...info, key };
    });
  }

  listKeys(tenant: string, cursor = ""): Output<Operations["listKeys"]> {
    this.get(tenant);
    const query = "SELECT info FROM keys WHERE tenant = ? AND id > ? ORDER BY id LIMIT ?";
    const keys: KeyInfo[] = Array.from(this.#sql.exec<{ info: string }>(query, tenant, cursor, PAGE), ({ info }) =>
      JSON.parse(info),
    );
    return { keys, cursor: keys[PAGE - 1]?.id ?? null };
  }

  revokeKey(tenant: string, id: string): Promise<void> {
    return this.#turns.run(async () => {
      this.get(tenant);
      const [row] = this.#sql
        .exec<{ hash: string }>("SELECT hash FROM keys WHERE tenant = ? AND id = ?", tenant, id)
        .toArray();
      if (!row) throw new SandloftError("KEY_NOT_FOUND", `Tenant '${tenant}' has no key '${id}'.`);
      await this.#ask(() => this.platform.peers.key(row.hash).clear());
      this.#sql.exec("DELETE FROM keys WHERE tenant = ? AND id = ?", tenant, id);
    });
  }

  get sweepAt(): number | undefined {
    return (
      this.#sql.exec<{ at: number | null }>("SELECT min(sweep_at) AS at FROM tenants WHERE sweep_at IS NOT NULL").one()
        .at ?? undefined
    );
  }

  /** Takes each deleted tenant a step further. */
  async sweep(): Promise<void> {
    const now = this.platform.clock.now();
    const due = "UPDATE tenants SET sweep_at = ? WHERE sweep_at <= ? RETURNING id";
    const ids = Array.from(this.#sql.exec<{ id: string }>(due, now + SWEEP.retryMs, now), ({ id }) => id);
    const steps = ids
      .filter((id) => !this.#sweeping.has(id))
      .map((id) => {
        this.#sweeping.add(id);
        return this.#sweepOne(id)
          .catch(console.error)
          .finally(() => this.#sweeping.delete(id));
      });
    await Promise.all(steps);
  }

  /** Volumes go after the sandboxes, which may be writing them, and the audit trail last, since all else adds to it. */
  async #sweepOne(id: string): Promise<void> {
    const { clock, peers, database } = this.platform;
    const isLocked = `tenant locked:${id}`;
    if (database.kv.get(isLocked) === undefined) {
      for (let page = this.listKeys(id); page.keys.length > 0; page = this.listKeys(id)) {
        for (const key of page.keys) await this.revokeKey(id, key.id);
      }
      await this.#turns.run(() => this.#ask(() => peers.key(presenceOf(id)).clear()));
      if (this.listKeys(id).keys.length > 0) return;
      database.kv.put(isLocked, clock.now());
    }
    const isQuiet = clock.now() >= (database.kv.get<number>(isLocked) ?? 0) + QUIET_AFTER_MS;
    for (
      let batch = this.directory.objectIdsOf(id, SWEEP.sandboxes);
      batch.length > 0;
      batch = this.directory.objectIdsOf(id, SWEEP.sandboxes)
    ) {
      await Promise.all(
        batch.map(async (objectId) => {
          await this.#ask(() => peers.sandboxByObjectId(objectId).evict(), SWEEP.answerMs);
          this.directory.remove(objectId);
        }),
      );
    }
    await this.#ask(() => peers.of(id).catalog().removeAll(), SWEEP.answerMs);
    if (!isQuiet || !(await this.#ask(() => peers.audit().forget(id)))) return;
    new Ledger(this.#sql, id).erase();
    database.kv.delete(isLocked);
    this.#sql.exec("DELETE FROM tenants WHERE id = ?", id);
  }

  #ask<T>(call: () => Promise<T>, ms = KEY_ANSWER_MS): Promise<T> {
    return within(this.platform.clock, { ms, error: () => interrupted("Another object gave no answer") }, call);
  }

  #require(id: string): TenantLimits {
    const limits = this.limitsOf(id);
    if (!limits) throw noTenant(id);
    return limits;
  }

  #row(id: string): Row | undefined {
    return this.#sql.exec<Row>("SELECT * FROM tenants WHERE id = ?", id).toArray()[0];
  }

  #describe({ id, created_at, max_running, budget_usd, deleted_at }: Row): TenantInfo {
    const { clock, config } = this.platform;
    return {
      id,
      status: deleted_at === null ? "active" : "deleting",
      createdAt: iso(created_at),
      maxRunning: max_running,
      monthlyBudgetUsd: budget_usd,
      running: this.directory.runningOf(id),
      monthUsd: new Ledger(this.#sql, id).monthUsd(config.fleet.prices, clock.now()),
    };
  }
}
