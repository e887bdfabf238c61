import type { Database } from "../contracts/database.ts";
import type { AliasPeer } from "../contracts/peers.ts";
import { encodeText } from "../protocol/bytes.ts";
import { hashOf } from "../protocol/codec.ts";
import { fitsHost } from "../protocol/preview-host.ts";

export function aliasOf(id: string): string {
  return `-${hashOf(encodeText(id)).slice(0, 32)}`;
}

/** For a host that has a tenant's sandbox's ID and no token. Sandloft chose that ID, so no other tenant has it. */
export function openAliasOf(id: string): string {
  return aliasOf(`-open:${id}`);
}

/** Whether any port or token could leave this ID no room in a host name. */
export function mayNeedAlias(id: string): boolean {
  return !fitsHost({ port: 65535, id, token: "x".repeat(16) });
}

/** The ID behind an alias, in an object of its own, so that no one object is on the path of every preview. */
export class Alias implements AliasPeer {
  constructor(private readonly database: Pick<Database, "kv" | "deleteAll">) {}

  async point(id: string): Promise<void> {
    if (this.database.kv.get("id") !== id) this.database.kv.put("id", id);
  }

  async resolve(): Promise<string | undefined> {
    return this.database.kv.get("id");
  }

  clear(): Promise<void> {
    return this.database.deleteAll();
  }
}
