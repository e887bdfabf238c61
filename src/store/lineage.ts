import type { Database } from "../contracts/database.ts";
import type { Life, Merged } from "../contracts/peers.ts";

/** How many of a fork's merges a restore can go back over, and still have the fork merged again. */
const REMEMBERED = 20;

/**
 * Which forks' changes each version holds. A row stands from its version until the next row's, and names the row that
 * it follows from. A merge adds a row with a fork. A restore adds one without, which leads to what its checkpoint held.
 * So a merge that was undone is no longer on the way back from the head, and can be made again.
 */
export class Lineage {
  constructor(private readonly db: Database) {}

  /** `version` is the head, and has the fork's changes up to its `forkVersion`. */
  noteMerge(version: number, { id, incarnation }: Life, forkVersion: number): void {
    const values = [version, this.#at(version), id, incarnation, forkVersion];
    this.db.sql.exec("INSERT INTO sandloft_merges VALUES (NULL, ?, ?, ?, ?, ?)", ...values);
  }

  /** `version` is the head, and has the merges that `restored` had. */
  noteRestore(version: number, restored: number): void {
    const then = this.#at(restored);
    if (then === this.#at(version)) return;
    this.db.sql.exec("INSERT INTO sandloft_merges VALUES (NULL, ?, ?, NULL, NULL, NULL)", version, then);
  }

  /** Of the latest life of that ID that was ever merged. */
  of(fork: string): Merged | undefined {
    const latest = "SELECT life, fork_version FROM sandloft_merges WHERE fork = ? ORDER BY seq DESC LIMIT ?";
    const rows = this.db.sql.exec<{ life: string; fork_version: number }>(latest, fork, REMEMBERED).toArray();
    const incarnation = rows[0]?.life;
    if (incarnation === undefined) return undefined;
    const wayBack = `WITH RECURSIVE way AS (SELECT * FROM sandloft_merges WHERE seq = (SELECT max(seq) FROM sandloft_merges)
      UNION ALL SELECT row.* FROM sandloft_merges row JOIN way ON row.seq = way.previous WHERE way.life IS NOT ?1)
      SELECT fork_version FROM way WHERE life = ?1`;
    const base = this.db.sql.exec<{ fork_version: number }>(wayBack, incarnation).toArray()[0]?.fork_version;
    return { incarnation, base, versions: rows.flatMap((row) => (row.life === incarnation ? row.fork_version : [])) };
  }

  #at(version: number): number | null {
    const query = "SELECT seq FROM sandloft_merges WHERE version <= ? ORDER BY seq DESC LIMIT 1";
    return this.db.sql.exec<{ seq: number }>(query, version).toArray()[0]?.seq ?? null;
  }
}
