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

/** What is known of a chunk without reading it. With no `pack`, its bytes are in its row. */
export type Place = { id: number; hash: string; size: number; pack: number | null; offset: number };

/** Keeps chunks from collection while a transfer needs them. */
export interface Pin {
  add(hash: string): void;
  release(): void;
}

const PLACE = "SELECT id, hash, size, pack, coalesce(pack_offset, 0) AS offset";

/** Immutable chunks, one row each. The row of one that has moved to the bucket says where it is. */
export class Chunks {
  #totals: { all: number; moved: number } | undefined;

  constructor(private readonly db: Database) {}

  get bytes(): number {
    return this.#counted.all;
  }

  get movedBytes(): number {
    return this.#counted.moved;
  }

  get #counted(): { all: number; moved: number } {
    const query = `SELECT total(size) AS "all", total(iif(pack IS NULL, 0, size)) AS moved FROM sandloft_chunks`;
    this.#totals ??= this.db.sql.exec<{ all: number; moved: number }>(query).one();
    return this.#totals;
  }

  placeOf(hash: string): Place | undefined {
    return this.db.sql.exec<Place>(`${PLACE} ${BY_HASH}`, prefixOf(hash) * SLOTS, hash).toArray()[0];
  }

  /** The chunks of a pack or, for null, those that are in their rows. */
  in(pack: number | null): Place[] {
    return this.db.sql.exec<Place>(`${PLACE} FROM sandloft_chunks WHERE pack IS ?`, pack).toArray();
  }

  /** How much of each pack is still wanted, by its ID. */
  liveBytes(): Map<number, number> {
    const query = "SELECT pack, total(size) AS n FROM sandloft_chunks WHERE pack IS NOT NULL GROUP BY pack";
    return new Map(Array.from(this.db.sql.exec<{ pack: number; n: number }>(query), ({ pack, n }) => [pack, n]));
  }

  has(hash: string): boolean {
    return this.sizeOf(hash) !== undefined;
  }

  sizeOf(hash: string): number | undefined {
    return this.db.sql.exec<{ size: number }>(`SELECT size ${BY_HASH}`, prefixOf(hash) * SLOTS, hash).toArray()[0]
      ?.size;
  }

  /** Whether these chunks are stored in at most `bytes`. */
  fitIn(hashes: string[], bytes: number): boolean {
    let left = bytes;
    for (const hash of hashes) {
      left -= this.sizeOf(hash) ?? 0;
      if (left < 0) return false;
    }
    return true;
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

  /** Only for a chunk that is in its row, as every manifest chunk is. */
  get(hash: string): Chunk {
    const [row] = this.db.sql
      .exec<{ stored: ArrayBuffer }>(`SELECT stored ${BY_HASH} AND pack IS NULL`, prefixOf(hash) * SLOTS, hash)
      .toArray();
    if (!row) throw damaged(`chunk ${hash} is missing`);
    return { hash, stored: new Uint8Array(row.stored) };
  }

  content(hash: string): Uint8Array {
    return decodeChunk(this.get(hash));
  }

  /** The caller has checked the chunk against its name, and that it is new. */
  add({ hash, stored }: Chunk): void {
    this.#insert(hash, stored.length, stored, null, null);
  }

  /** The same, for one that is in a pack. */
  refer(hash: string, size: number, pack: number, offset: number): void {
    this.#insert(hash, size, new Uint8Array(), pack, offset);
  }

  /** Drops a chunk's bytes from its row, or its place in an earlier pack. */
  move(id: number, pack: number, offset: number): void {
    this.#totals = undefined;
    this.db.sql.exec(
      "UPDATE sandloft_chunks SET stored = x'', pack = ?, pack_offset = ? WHERE id = ?",
      pack,
      offset,
      id,
    );
  }

  /** Puts a moved chunk's bytes in its row again. */
  moveBack({ hash, stored }: Chunk): void {
    this.#totals = undefined;
    const query = "UPDATE sandloft_chunks SET stored = ?, pack = NULL, pack_offset = NULL WHERE id = ?";
    this.db.sql.exec(query, stored, this.placeOf(hash)?.id ?? null);
  }

  #insert(hash: string, size: number, stored: Uint8Array, pack: number | null, offset: number | null): void {
    const first = prefixOf(hash) * SLOTS;
    const query = `SELECT coalesce(max(id) + 1, ?1) AS id FROM sandloft_chunks WHERE id >= ?1 AND id < ?1 + ${SLOTS}`;
    const { id } = this.db.sql.exec<{ id: number }>(query, first).one();
    if (id >= first + SLOTS) throw damaged(`too many chunks have names that begin like ${hash}`);
    const { all, moved } = this.#counted;
    this.db.sql.exec("INSERT INTO sandloft_chunks VALUES (?, ?, ?, ?, ?, ?)", id, hash, size, stored, pack, offset);
    this.#totals = { all: all + size, moved: moved + (pack === null ? 0 : size) };
  }

  /** Deletes every chunk whose prefix is not in `live`. */
  sweep(live: Set<number>): void {
    const ids = this.db.sql.exec<{ id: number }>("SELECT id FROM sandloft_chunks").toArray();
    this.#totals = undefined;
    for (const { id } of ids) {
      if (!live.has(Math.floor(id / SLOTS))) this.db.sql.exec("DELETE FROM sandloft_chunks WHERE id = ?", id);
    }
  }
}
