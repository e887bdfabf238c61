import type { AuditPeer } from "../contracts/peers.ts";
import type { Platform } from "../contracts/platform.ts";
import type { AuditEntry, Destroyed } from "../protocol/audit.ts";
import { randomName } from "../protocol/bytes.ts";
import { interrupted, messageOf, SandloftError } from "../protocol/errors.ts";
import { Lock } from "../protocol/lock.ts";
import type { Operation } from "../protocol/operation.ts";
import type { Handlers } from "../protocol/serve.ts";
import { iso } from "../protocol/time.ts";
import type { Caller } from "../protocol/tokens.ts";
import { within } from "../protocol/waiting.ts";
import { detailOf, isAudited } from "./audit-detail.ts";

const GATHER_MS = 500;
const LONGEST_RETRY_MS = 60_000;
const ANSWER_MS = 5000;
/** What waits in memory while the log cannot be reached. */
const MOST_WAITING = 2000;

type Pending = Parameters<AuditPeer["append"]>[0][number];
export type Deed = Pick<AuditEntry, "sandbox" | "operation" | "detail">;

/** One object's entries on their way to the audit log. No call waits for them, so a reset loses those of its last moment. */
export class Trail {
  readonly #name = randomName(12);
  readonly #turns = new Lock();
  /** It counts within one millisecond. A longer count would tell a tenant, by its cursors, of the others' calls. */
  #latest = { at: 0, count: 0 };
  #destroyed: Destroyed | undefined;
  #waiting = new Map<string, Pending>();
  #isDue = false;

  constructor(private readonly platform: Pick<Platform, "clock" | "config" | "peers">) {}

  get isOn(): boolean {
    try {
      return this.platform.config.fleet.auditDays !== undefined;
    } catch {
      // A wrong variable fails the calls that need it, and must not switch the trail off.
      return true;
    }
  }

  /** Notes a call as it begins. What it gives amends the entry, once more is known. */
  note({ keyId, tenant, requestId }: Caller, deed: () => Deed): (changes: Partial<AuditEntry>) => void {
    if (keyId === undefined || !this.isOn) return () => {};
    const at = Math.max(this.platform.clock.now(), this.#latest.at);
    this.#latest = { at, count: at === this.#latest.at ? this.#latest.count + 1 : 0 };
    const id = this.#name + at.toString(36) + String(this.#latest.count).padStart(6, "0");
    const entry: Pending = { id, at: iso(at), keyId, tenant, requestId, ...deed() };
    this.#add(entry);
    return ({ detail, ...changes }) =>
      this.#add(Object.assign(entry, changes, { detail: { ...entry.detail, ...detail } }));
  }

  /** Sends what is waiting. If that fails, it is tried again for as long as the object stays in memory. */
  flush(destroyed?: Destroyed, retryMs = GATHER_MS): Promise<void> {
    const { clock, peers } = this.platform;
    return this.#turns.run(async () => {
      const [sent, last] = [this.#waiting, destroyed ?? this.#destroyed];
      if (sent.size === 0 && !last) return;
      [this.#waiting, this.#destroyed] = [new Map(), undefined];
      const limit = { ms: ANSWER_MS, error: () => interrupted("The audit log gave no answer") };
      await within(clock, limit, () => peers.audit().append([...sent.values()], last)).catch((error) => {
        [this.#waiting, this.#destroyed] = [new Map([...sent, ...this.#waiting]), last];
        console.error(`The audit log missed some entries, which will be sent again: ${messageOf(error)}`);
        if (!this.#isDue) this.#sendIn(retryMs);
      });
    });
  }

  #add(entry: Pending): void {
    if (this.#waiting.size < MOST_WAITING) this.#waiting.set(entry.id, entry);
    else console.error(JSON.stringify({ audit: "dropped", ...entry }));
    if (!this.#isDue) this.#sendIn(GATHER_MS);
  }

  #sendIn(ms: number): void {
    this.#isDue = true;
    this.platform.clock.after(ms, () => {
      this.#isDue = false;
      void this.flush(undefined, Math.min(2 * ms, LONGEST_RETRY_MS));
    });
  }
}

/** The ID of what a call has made, such as a key, a token or a fork. */
export function madeIn(result: unknown): { made?: string } {
  const id = typeof result === "object" && result !== null && "id" in result ? result.id : undefined;
  return typeof id === "string" ? { made: id } : {};
}

export function codeOf(error: unknown): string {
  return error instanceof SandloftError ? error.code : "INTERNAL_ERROR";
}

/** The same handlers, each with its entry. `tenantOf` is for the operator's operations on a tenant, which that is to see. */
export function audited<T extends Record<string, Operation>, B extends { caller: Caller; trail: Trail }>(
  operations: T,
  handlers: Handlers<T, B>,
  tenantOf?: (name: keyof T, input: object) => string | undefined,
): Handlers<T, B> {
  const wrapped = Object.entries(operations).map(([name, operation]) => {
    const handler = handlers[name] as unknown as (input: object, request: Request, bindings: B) => unknown;
    const noted: typeof handler = async (input, request, bindings) => {
      const amend = bindings.trail.note(
        { ...bindings.caller, ...(tenantOf && { tenant: tenantOf(name, input) }) },
        () => ({ sandbox: null, operation: name, detail: detailOf(input) }),
      );
      try {
        const result = await handler(input, request, bindings);
        if (operation.status === 201) amend({ detail: madeIn(result) });
        return result;
      } catch (error) {
        amend({ error: codeOf(error) });
        throw error;
      }
    };
    return [name, isAudited(name, operation) ? noted : handler];
  });
  return Object.fromEntries(wrapped);
}
