import { detailOf, isAudited } from "../../catalog/audit-detail.ts";
import { codeOf, Trail } from "../../catalog/audit-trail.ts";
import type { Creation } from "../../contracts/peers.ts";
import type { Platform } from "../../contracts/platform.ts";
import type { AuditEntry } from "../../protocol/audit.ts";
import { errorIn } from "../../protocol/errors.ts";
import { KiB } from "../../protocol/limits.ts";
import type { Operation } from "../../protocol/operation.ts";
import { iso } from "../../protocol/time.ts";
import type { Caller } from "../../protocol/tokens.ts";
import type { Prices } from "../../protocol/usage.ts";
import { LIST_PRICES, NOTHING, plus, totalsOf } from "../../protocol/usage.ts";
import type { Events } from "../state/events.ts";
import { totalAt } from "../state/reading.ts";
import type { RecordView } from "../state/records.ts";

const LAST_EVENTS = 50;
const EVENT_LENGTH = 500;

/** Whoever holds a handle from `getSandbox`. */
export const WORKER: Caller = { keyId: "worker" };

/** One sandbox's part of the audit trail. */
export class Audit {
  readonly #trail: Trail;
  #creation: { by: Caller; amend(changes: Partial<AuditEntry>): void } | undefined;

  constructor(
    private readonly needs: { records: RecordView; events: Events },
    private readonly platform: Pick<Platform, "tenant" | "clock" | "config" | "peers">,
  ) {
    this.#trail = new Trail(platform);
  }

  note(caller: Caller, operation: string, input: object): (changes: Partial<AuditEntry>) => void {
    const { records } = this.needs;
    return this.#trail.note({ ...caller, tenant: this.platform.tenant }, () => ({
      sandbox: records.id,
      operation,
      detail: detailOf(input, records.live && records.settings.env),
    }));
  }

  /** A create may still fail once the sandbox has been made, when that cannot start. Then it amends its entry. */
  noteCreate({ by = {}, settings, from, forkOf }: Creation, failure?: unknown): void {
    if (this.#creation?.by !== by || failure === undefined)
      this.#creation = { by, amend: this.note(by, "create", { ...settings, from: from ?? forkOf?.id }) };
    if (failure !== undefined) this.#creation.amend({ error: codeOf(failure) });
  }

  /** Notes a call as it begins, since a command can run for hours, and again if it fails. */
  async around(
    caller: Caller,
    [name, operation]: [string, Operation],
    input: object,
    work: (amend: (changes: Partial<AuditEntry>) => void) => Promise<Response>,
  ): Promise<Response> {
    if (!isAudited(name, operation)) return work(() => {});
    const amend = this.note(caller, name, input);
    try {
      const response = await work(amend);
      if (response.status < 400) return response;
      const isShort = Number(response.headers.get("content-length") ?? Number.NaN) <= 64 * KiB;
      const reply = isShort
        ? await response
            .clone()
            .json()
            .catch(() => undefined)
        : undefined;
      amend({ error: String(errorIn(reply)?.code ?? response.status).slice(0, 40) });
      return response;
    } catch (error) {
      amend({ error: codeOf(error) });
      throw error;
    }
  }

  /** Before the sandbox's storage is deleted. A log that does not answer is no reason to keep that. */
  async bequeath(): Promise<void> {
    const { records, events } = this.needs;
    const record = records.stored;
    // One that waited in the pool, or whose creation was cut short, was never anybody's.
    const all = record && this.#trail.isOn && !record.identity.pooled ? events.all() : [];
    if (!record || all.length === 0) return;
    const { id, tenant, identity, meter, run } = record;
    const used = plus(totalAt(meter, this.platform.clock.now()), meter.unclaimed ?? NOTHING, -1);
    const { costUsd, runningSeconds } = totalsOf(used, this.#prices);
    const times = { createdAt: iso(identity.createdAt), destroyedAt: iso(run.since) };
    const last = all.slice(-LAST_EVENTS).map((event) => ({ ...event, message: event.message.slice(0, EVENT_LENGTH) }));
    const { labels } = records.settings;
    await this.#trail.flush({ id, tenant, ...times, labels, costUsd, runningSeconds, events: last });
  }

  get #prices(): Prices {
    try {
      return this.platform.config.fleet.prices;
    } catch {
      // A wrong variable must not keep a sandbox from being destroyed.
      return LIST_PRICES;
    }
  }
}
