import type { Sql } from "../contracts/database.ts";
import type { Platform } from "../contracts/platform.ts";
import { randomName } from "../protocol/bytes.ts";
import { failedWith, messageOf } from "../protocol/errors.ts";
import { LIMITS } from "../protocol/limits.ts";
import { fitOf } from "../protocol/setting-effects.ts";
import { iso } from "../protocol/time.ts";

/** A warm sandbox destroys itself this long after the pool should have, in case the pool has forgotten it. */
const ORPHAN_AFTER_MS = 2 * 60_000;
const RETRY_MS = 30_000;
/** A start is heavy where containers share a machine, so the refill lets the caller's first command go first. */
const REFILL_AFTER_MS = 250;
const WANTED_UNTIL = "pool wanted until";

/** Sandboxes that are started before anyone asks. Each leaves the table as it is handed out, and never returns. */
export class Pool {
  #starting = 0;
  #notBefore = 0;

  private readonly sql: Sql;

  constructor(private readonly platform: Pick<Platform, "database" | "clock" | "config" | "peers">) {
    this.sql = platform.database.sql;
  }

  get ready(): number {
    return this.sql.exec<{ n: number }>("SELECT count(*) AS n FROM pool").one().n;
  }

  /** `room` is how many running places are free. */
  nextAt(room: number): number | undefined {
    if (this.#lacking(room) > 0) return Math.max(this.platform.clock.now(), this.#notBefore);
    const { at } = this.sql.exec<{ at: number | null }>("SELECT min(fresh_until) AS at FROM pool").one();
    return at === null ? undefined : Math.min(at, this.#wantedUntil);
  }

  /** Starts the quiet spell again. */
  want(): void {
    this.platform.database.kv.put(WANTED_UNTIL, this.platform.clock.now() + this.platform.config.fleet.pool.idleMs);
  }

  /** Ends the spell. One that is still starting goes at the next alarm. */
  empty(): Promise<void> {
    this.platform.database.kv.put(WANTED_UNTIL, 0);
    return this.maintain(0);
  }

  /** The ID of a warm sandbox, if the pool has this fit and one is ready. */
  take(fit: string | undefined): string | undefined {
    if (fit !== this.#fit || this.platform.config.fleet.pool.size === 0) return undefined;
    const now = this.platform.clock.now();
    this.want();
    const id = this.#remove("fit = ? AND fresh_until > ?", fit, now);
    if (id && this.#notBefore < now - REFILL_AFTER_MS) this.#notBefore = now + REFILL_AFTER_MS;
    return id;
  }

  /** It has stopped, or is gone. */
  forget(id: string): void {
    this.sql.exec("DELETE FROM pool WHERE id = ?", id);
  }

  /** Gives up one warm sandbox, for a start that needs its place. Nothing if there is none. Says whether it went. */
  evict(): Promise<boolean> | undefined {
    const id = this.#remove("1");
    return id === undefined ? undefined : this.#discard(id);
  }

  async maintain(room: number): Promise<void> {
    const work: Promise<unknown>[] = [];
    for (;;) {
      const stale = this.#remove(
        "fit != ? OR fresh_until <= ? OR ?",
        this.#fit,
        this.platform.clock.now(),
        Number(this.ready > this.#size),
      );
      if (stale === undefined) break;
      work.push(this.#discard(stale));
    }
    if (this.platform.clock.now() >= this.#notBefore)
      for (let n = this.#lacking(room); n > 0; n--) work.push(this.#start());
    await Promise.all(work);
  }

  get #wantedUntil(): number {
    return this.platform.database.kv.get<number>(WANTED_UNTIL) ?? 0;
  }

  get #size(): number {
    return this.#wantedUntil > this.platform.clock.now() ? this.platform.config.fleet.pool.size : 0;
  }

  get #fit(): string {
    return fitOf(this.platform.config.fleet.pool.settings);
  }

  #lacking(room: number): number {
    // A start that has only just begun has yet to take its place.
    return Math.min(this.#size - this.ready, room) - this.#starting;
  }

  /** The oldest that meets the condition. */
  #remove(condition: string, ...values: (string | number)[]): string | undefined {
    const oldest = `SELECT id FROM pool WHERE ${condition} ORDER BY fresh_until LIMIT 1`;
    return this.sql.exec<{ id: string }>(`DELETE FROM pool WHERE id = (${oldest}) RETURNING id`, ...values).toArray()[0]
      ?.id;
  }

  /** If this fails, the sandbox ends by its own deadline. */
  #discard(id: string): Promise<boolean> {
    return this.platform.peers
      .sandbox(id)
      .discardWarm()
      .then(
        () => true,
        (error) => {
          console.error(error);
          return false;
        },
      );
  }

  async #start(): Promise<void> {
    const [id, fit] = [randomName(LIMITS.generatedId), this.#fit];
    const freshUntil = this.platform.clock.now() + this.platform.config.fleet.pool.idleMs + ORPHAN_AFTER_MS;
    const expiresAt = iso(freshUntil + ORPHAN_AFTER_MS);
    this.#starting++;
    try {
      await this.platform.peers.sandbox(id).createWarm({
        ...this.platform.config.fleet.pool.settings,
        keepAlive: true,
        expiresAt,
        onExpire: "destroy",
      });
      this.sql.exec("INSERT INTO pool VALUES (?, ?, ?)", id, fit, freshUntil);
    } catch (error) {
      // A caller took the last place first. The pool goes on when one comes free.
      if (failedWith(error, "TOO_MANY_RUNNING")) return;
      console.error(JSON.stringify({ pool: "a start failed", message: messageOf(error) }));
      this.#notBefore = this.platform.clock.now() + RETRY_MS;
    } finally {
      this.#starting--;
    }
  }
}
