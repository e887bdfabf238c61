import type { Clock } from "../contracts/clock.ts";
import type { Database } from "../contracts/database.ts";
import { randomName } from "../protocol/bytes.ts";
import { SandloftError } from "../protocol/errors.ts";
import type { Checkpoint } from "../protocol/history.ts";
import { LIMITS } from "../protocol/limits.ts";
import { damaged } from "../protocol/manifest.ts";

type Row = { id: string; name: string | null; kind: Checkpoint["kind"]; version: number; created_at: number };

function fromRow({ id, name, kind, version, created_at }: Row): Checkpoint {
  return { id, name: name ?? undefined, kind, version, createdAt: new Date(created_at).toISOString() };
}

/** Names for versions. A version that has one is never collected. */
export class Checkpoints {
  constructor(
    private readonly db: Database,
    private readonly clock: Clock,
  ) {}

  /** Oldest first. */
  list(): Checkpoint[] {
    return this.db.sql.exec<Row>("SELECT * FROM sandloft_checkpoints ORDER BY seq").toArray().map(fromRow);
  }

  find(idOrName: string): Checkpoint {
    const checkpoint = this.#lookUp(idOrName);
    if (checkpoint) return checkpoint;
    const message = `There is no checkpoint ${JSON.stringify(idOrName)}. Only the latest ${LIMITS.automaticCheckpoints} automatic ones are kept.`;
    throw new SandloftError("CHECKPOINT_NOT_FOUND", message);
  }

  /** Throws what `add` would, so that a caller can ask before it does any work. */
  checkRoom(name: string | undefined): void {
    if (name !== undefined && this.#lookUp(name)) {
      throw new SandloftError("CHECKPOINT_EXISTS", `A checkpoint is already named ${JSON.stringify(name)}.`);
    }
    const { n } = this.db.sql
      .exec<{ n: number }>("SELECT count(*) AS n FROM sandloft_checkpoints WHERE kind = 'manual'")
      .one();
    if (n >= LIMITS.checkpoints) {
      throw new SandloftError(
        "LIMIT_EXCEEDED",
        `A sandbox keeps at most ${LIMITS.checkpoints} checkpoints. Delete some.`,
      );
    }
  }

  add(version: number, kind: Checkpoint["kind"], name?: string): Checkpoint {
    return this.#insert({
      id: `cp_${randomName(12)}`,
      name: name ?? null,
      kind,
      version,
      created_at: this.clock.now(),
    });
  }

  /** One that another store had, under the same ID. */
  adopt({ id, name, kind, version, createdAt }: Checkpoint): void {
    if (this.#lookUp(id) || (name !== undefined && kind !== "manual")) throw damaged(`checkpoint ${id} cannot be`);
    this.#insert({ id, name: name ?? null, kind, version, created_at: Date.parse(createdAt) });
  }

  #insert(row: Row): Checkpoint {
    const { kind } = row;
    if (kind === "manual") this.checkRoom(row.name ?? undefined);
    this.db.sql.exec("INSERT INTO sandloft_checkpoints VALUES (NULL, ?, ?, ?, ?, ?)", ...Object.values(row));
    if (kind !== "manual") {
      const automatic =
        "SELECT seq FROM sandloft_checkpoints WHERE kind != 'manual' ORDER BY seq DESC LIMIT -1 OFFSET ?";
      this.db.sql.exec(`DELETE FROM sandloft_checkpoints WHERE seq IN (${automatic})`, LIMITS.automaticCheckpoints);
    }
    return fromRow(row);
  }

  delete(idOrName: string): void {
    this.db.sql.exec("DELETE FROM sandloft_checkpoints WHERE id = ?", this.find(idOrName).id);
  }

  #lookUp(idOrName: string): Checkpoint | undefined {
    const query = "SELECT * FROM sandloft_checkpoints WHERE id = ?1 OR name = ?1 LIMIT 1";
    return this.db.sql.exec<Row>(query, idOrName).toArray().map(fromRow)[0];
  }
}
