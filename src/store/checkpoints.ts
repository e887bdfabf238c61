import type { Clock } from "../contracts/clock.ts";
import type { Database } from "../contracts/database.ts";
import { randomName } from "../protocol/bytes.ts";
import { SandloftError } from "../protocol/errors.ts";
import type { Checkpoint } from "../protocol/history.ts";
import { LIMITS } from "../protocol/limits.ts";
import { damaged } from "../protocol/manifest.ts";
import type { Ancestors } from "./ancestors.ts";

type Row = {
  id: string;
  name: string | null;
  kind: Checkpoint["kind"];
  version: number;
  created_at: number;
  note: string | null;
};

function fromRow({ id, name, kind, version, created_at, note }: Row): Checkpoint {
  return {
    id,
    name: name ?? undefined,
    kind,
    note: note ?? undefined,
    version,
    createdAt: new Date(created_at).toISOString(),
  };
}

function notFound(idOrName: string): SandloftError {
  const why = /^cp_[a-z2-7]{12}$/.test(idOrName)
    ? `It may have been deleted, or have given way: only the latest ${LIMITS.automaticCheckpoints} automatic ones are kept.`
    : "None has that name or ID.";
  return new SandloftError("CHECKPOINT_NOT_FOUND", `There is no checkpoint ${JSON.stringify(idOrName)}. ${why}`);
}

/** Names for versions. A version that has one is never collected. */
export class Checkpoints {
  constructor(
    private readonly db: Database,
    private readonly clock: Clock,
    private readonly ancestors: Ancestors,
  ) {}

  /** Oldest first. */
  list(): Checkpoint[] {
    return this.db.sql.exec<Row>("SELECT * FROM sandloft_checkpoints ORDER BY seq").toArray().map(fromRow);
  }

  /** In a fork, "base" names its ancestor, unless a checkpoint has that name. */
  find(idOrName: string): Checkpoint {
    const checkpoint = this.#lookUp(idOrName) ?? (idOrName === "base" ? this.ancestors.base : undefined);
    if (checkpoint) return checkpoint;
    throw notFound(idOrName);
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

  add(version: number, kind: Checkpoint["kind"], name?: string, note?: string): Checkpoint {
    return this.#insert({
      id: `cp_${randomName(12)}`,
      name: name ?? null,
      kind,
      version,
      created_at: this.clock.now(),
      note: note ?? null,
    });
  }

  /** One that another store had, under the same ID. */
  adopt({ id, name, kind, note, version, createdAt }: Checkpoint): void {
    if (this.#lookUp(id) || (name !== undefined && kind !== "manual")) throw damaged(`checkpoint ${id} cannot be`);
    this.#insert({ id, name: name ?? null, kind, version, created_at: Date.parse(createdAt), note: note ?? null });
  }

  #insert(row: Row): Checkpoint {
    const { kind } = row;
    if (kind === "manual") this.checkRoom(row.name ?? undefined);
    this.db.sql.exec("INSERT INTO sandloft_checkpoints VALUES (NULL, ?, ?, ?, ?, ?, ?)", ...Object.values(row));
    if (kind !== "manual") {
      const automatic =
        "SELECT seq FROM sandloft_checkpoints WHERE kind != 'manual' ORDER BY seq DESC LIMIT -1 OFFSET ?";
      this.db.sql.exec(`DELETE FROM sandloft_checkpoints WHERE seq IN (${automatic})`, LIMITS.automaticCheckpoints);
    }
    return fromRow(row);
  }

  delete(idOrName: string): void {
    const checkpoint = this.#lookUp(idOrName);
    if (!checkpoint) throw notFound(idOrName);
    this.db.sql.exec("DELETE FROM sandloft_checkpoints WHERE id = ?", checkpoint.id);
  }

  #lookUp(idOrName: string): Checkpoint | undefined {
    const query = "SELECT * FROM sandloft_checkpoints WHERE id = ?1 OR name = ?1 LIMIT 1";
    return this.db.sql.exec<Row>(query, idOrName).toArray().map(fromRow)[0];
  }
}
