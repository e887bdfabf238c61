import type { Database } from "../contracts/database.ts";
import { type Chunk, decodeChunk } from "../protocol/codec.ts";
import { damaged } from "../protocol/manifest.ts";

/** Chunks whose hashes begin alike take consecutive row IDs, up to this many. */
const SLOTS = 16;

/** A chunk's row ID comes from its hash, so it is found without an index. */
export function prefixOf(hash: string): number {
  return Number.parseInt(hash.slice(0, 12), 16);
}

const BY_HASH = `FROM sandloft_chunks WHERE id >= ?1 AND id < ?1 + ${SLOTS} AND hash = ?2`;

/** Immutable chunks, one row each. */
export class Chunks {
  #bytes: number | undefined;

  constructor(private readonly db: Database) {}

  get bytes(): number {
    this.#bytes ??= this.db.sql.exec<{ n: number }>("SELECT total(size) AS n FROM sandloft_chunks").one().n;
    return this.#bytes;
  }

  has(hash: string): boolean {
    return this.sizeOf(hash) !== undefined;
  }

  sizeOf(hash: string): number | undefined {
    return this.db.sql.exec<{ size: number }>(`SELECT size ${BY_HASH}`, prefixOf(hash) * SLOTS, hash).toArray()[0]
      ?.size;
  }

  /** The size of every chunk, by its prefix. */
  sizes(): Map<number, number> {
    const sizes = new Map<number, number>();
    for (const { id, size } of this.db.sql.exec<{ id: number; size: number }>("SELECT id, size FROM sandloft_chunks")) {
      const prefix = Math.floor(id / SLOTS);
      sizes.set(prefix, (sizes.get(prefix) ?? 0) + size);
    }
    return sizes;
  }

  get(hash: string): Chunk {
    const [row] = this.db.sql
      .exec<{ stored: ArrayBuffer }>(`SELECT stored ${BY_HASH}`, prefixOf(hash) * SLOTS, hash)
      .toArray();
    if (!row) throw damaged(`chunk ${hash} is missing`);
    return { hash, stored: new Uint8Array(row.stored) };
  }

  content(hash: string): Uint8Array {
    return decodeChunk(this.get(hash));
  }

  /** The caller has checked the chunk against its name, and that it is new. */
  add({ hash, stored }: Chunk): void {
    const first = prefixOf(hash) * SLOTS;
    const query = `SELECT coalesce(max(id) + 1, ?1) AS id FROM sandloft_chunks WHERE id >= ?1 AND id < ?1 + ${SLOTS}`;
    const { id } = this.db.sql.exec<{ id: number }>(query, first).one();
    if (id >= first + SLOTS) throw damaged(`too many chunks have names that begin like ${hash}`);
    const before = this.bytes;
    this.db.sql.exec("INSERT INTO sandloft_chunks VALUES (?, ?, ?, ?)", id, hash, stored.length, stored);
    this.#bytes = before + stored.length;
  }

  /** Deletes every chunk whose prefix is not in `live`. */
  sweep(live: Set<number>): void {
    const ids = this.db.sql.exec<{ id: number }>("SELECT id FROM sandloft_chunks").toArray();
    this.#bytes = undefined;
    for (const { id } of ids) {
      if (!live.has(Math.floor(id / SLOTS))) this.db.sql.exec("DELETE FROM sandloft_chunks WHERE id = ?", id);
    }
  }
}
