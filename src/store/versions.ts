import type { Clock } from "../contracts/clock.ts";
import type { Database } from "../contracts/database.ts";
import type { VersionInfo } from "../contracts/vault.ts";
import { damaged, digestOf, STORE_FORMAT, type Version } from "../protocol/manifest.ts";
import { fromNewerRelease } from "./migrations.ts";

const HASH_BYTES = 32;
const INFO = "SELECT number, created_at AS createdAt, digest FROM sandloft_versions";

function pack(hashes: string[]): Uint8Array {
  return Uint8Array.fromHex(hashes.join(""));
}

function unpack(blob: ArrayBuffer): string[] {
  return new Uint8Array(blob).toHex().match(/.{64}/g) ?? [];
}

/** The saved versions, numbered upwards. The highest is the head, so moving the head is one insert. */
export class Versions {
  #bytes: number | undefined;

  constructor(
    private readonly db: Database,
    private readonly clock: Clock,
  ) {}

  get head(): VersionInfo | undefined {
    return this.#infos(`${INFO} ORDER BY number DESC LIMIT 1`)[0];
  }

  /** What the versions' own lists of chunks take. */
  get bytes(): number {
    const query = "SELECT total(length(manifest) + length(data)) AS n FROM sandloft_versions";
    this.#bytes ??= this.db.sql.exec<{ n: number }>(query).one().n;
    return this.#bytes;
  }

  /** Newest first. */
  list(): VersionInfo[] {
    return this.#infos(`${INFO} ORDER BY number DESC`);
  }

  has(number: number): boolean {
    return this.db.sql.exec("SELECT 1 FROM sandloft_versions WHERE number = ?", number).toArray().length > 0;
  }

  get(number: number): Version {
    type Row = { format: number; selection: string; manifest: ArrayBuffer; data: ArrayBuffer };
    const query = "SELECT format, selection, manifest, data FROM sandloft_versions WHERE number = ?";
    const [row] = this.db.sql.exec<Row>(query, number).toArray();
    if (!row) throw damaged(`version ${number} is missing`);
    if (row.format > STORE_FORMAT) throw fromNewerRelease(`format ${STORE_FORMAT}`);
    const { roots, exclude } = JSON.parse(row.selection);
    return { roots, exclude, manifest: unpack(row.manifest), data: unpack(row.data) };
  }

  append(version: Version): VersionInfo {
    const { roots, exclude, manifest, data } = version;
    const digest = digestOf(version);
    const info = { number: (this.head?.number ?? 0) + 1, createdAt: this.clock.now(), digest };
    const values = [info.number, info.createdAt, STORE_FORMAT, digest, JSON.stringify({ roots, exclude })];
    const before = this.bytes;
    this.db.sql.exec(
      "INSERT INTO sandloft_versions VALUES (?, ?, ?, ?, ?, ?, ?)",
      ...values,
      pack(manifest),
      pack(data),
    );
    this.#bytes = before + (manifest.length + data.length) * HASH_BYTES;
    return info;
  }

  delete(number: number): void {
    this.#bytes = undefined;
    this.db.sql.exec("DELETE FROM sandloft_versions WHERE number = ?", number);
  }

  /** The first 48 bits of the hash of every chunk in these lists of any version, read without parsing a manifest. */
  reachedPrefixes(lists: "manifest" | "manifest, data"): Set<number> {
    const reached = new Set<number>();
    for (const row of this.db.sql.exec<Record<string, ArrayBuffer>>(`SELECT ${lists} FROM sandloft_versions`)) {
      for (const blob of Object.values(row)) {
        const view = new DataView(blob);
        for (let at = 0; at < blob.byteLength; at += HASH_BYTES) {
          reached.add(view.getUint32(at) * 2 ** 16 + view.getUint16(at + 4));
        }
      }
    }
    return reached;
  }

  #infos(query: string): VersionInfo[] {
    return this.db.sql.exec<{ number: number; createdAt: number; digest: string }>(query).toArray();
  }
}
