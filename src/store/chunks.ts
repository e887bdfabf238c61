import type { Database } from "../contracts/database.ts";
import { type Chunk, decodeChunk } from "../protocol/codec.ts";
import { damaged } from "../protocol/manifest.ts";

/** Chunks whose hashes begin alike take consecutive row IDs, up to this many. */
const SLOTS = 16;

/** A chunk's row ID comes from its hash, so it is found without an index. */
export function prefixOf(hash: string): number {
  return Number.parseInt(hash.slice(0, 12), 16);
}

/** A value in a query may be 2 MB. */
const ROWS_PER_INSERT = 10_000;

function crowded(hash: string): Error {
  return damaged(`too many chunks have names that begin like ${hash}`);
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

  /** Of those that are here. One query for them all takes a small part of the time that one for each does. */
  placesOf(hashes: string[]): Map<string, Place> {
    const wanted = new Set(hashes);
    return new Map(this.#near(hashes).flatMap((place) => (wanted.has(place.hash) ? [[place.hash, place]] : [])));
  }

  /** Every chunk whose hash begins as one of these does. */
  #near(hashes: string[]): Place[] {
    if (hashes.length === 0) return [];
    const firsts = JSON.stringify(hashes.map((hash) => prefixOf(hash) * SLOTS));
    const query = `${PLACE} FROM (SELECT value AS first FROM json_each(?)) CROSS JOIN sandloft_chunks
      WHERE id >= first AND id < first + ${SLOTS}`;
    return this.db.sql.exec<Place>(query, firsts).toArray();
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

  find(hash: string): Chunk | "moved" | undefined {
    type Row = { stored: ArrayBuffer; pack: number | null };
    const [row] = this.db.sql.exec<Row>(`SELECT stored, pack ${BY_HASH}`, prefixOf(hash) * SLOTS, hash).toArray();
    return row && (row.pack === null ? { hash, stored: new Uint8Array(row.stored) } : "moved");
  }

  /** Only for a chunk that is in its row, as every manifest chunk is. */
  get(hash: string): Chunk {
    const found = this.find(hash);
    if (typeof found !== "object") throw damaged(`chunk ${hash} is missing`);
    return found;
  }

  content(hash: string): Uint8Array {
    return decodeChunk(this.get(hash));
  }

  /** The caller has checked the chunk against its name. `admit` may refuse one that is new. */
  add({ hash, stored }: Chunk, admit: (size: number) => void): void {
    if (this.has(hash)) return;
    admit(stored.length);
    const { all, moved } = this.#counted;
    const query = `INSERT INTO sandloft_chunks SELECT next, ?2, length(?3), ?3, NULL, NULL
      FROM (SELECT coalesce(max(id) + 1, ?1) AS next FROM sandloft_chunks WHERE id >= ?1 AND id < ?1 + ${SLOTS})
      WHERE next < ?1 + ${SLOTS} RETURNING id`;
    if (this.db.sql.exec(query, prefixOf(hash) * SLOTS, hash, stored).toArray().length === 0) throw crowded(hash);
    this.#totals = { all: all + stored.length, moved };
  }

  /** Adds those that are new, as chunks that are in packs. */
  refer(places: Omit<Place, "id">[]): void {
    this.#totals = undefined;
    for (let at = 0; at < places.length; at += ROWS_PER_INSERT) {
      const batch = places.slice(at, at + ROWS_PER_INSERT);
      const near = this.#near(batch.map(({ hash }) => hash));
      const [taken, known] = [new Set(near.map(({ id }) => id)), new Set(near.map(({ hash }) => hash))];
      const rows = batch.flatMap(({ hash, size, pack, offset }) => {
        if (known.has(hash)) return [];
        const first = prefixOf(hash) * SLOTS;
        let id = first;
        while (taken.has(id)) id++;
        if (id >= first + SLOTS) throw crowded(hash);
        taken.add(id);
        known.add(hash);
        return [[id, hash, size, pack, offset]];
      });
      const columns = "value ->> 0, value ->> 1, value ->> 2, x'', value ->> 3, value ->> 4";
      this.db.sql.exec(`INSERT INTO sandloft_chunks SELECT ${columns} FROM json_each(?)`, JSON.stringify(rows));
    }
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

  /** Deletes every chunk whose prefix is not in `live`. */
  sweep(live: Set<number>): void {
    const ids = this.db.sql.exec<{ id: number }>("SELECT id FROM sandloft_chunks").toArray();
    this.#totals = undefined;
    for (const { id } of ids) {
      if (!live.has(Math.floor(id / SLOTS))) this.db.sql.exec("DELETE FROM sandloft_chunks WHERE id = ?", id);
    }
  }
}
