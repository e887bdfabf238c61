import type { Database } from "../contracts/database.ts";
import type { Grant, KeyPeer } from "../contracts/peers.ts";
import { encodeText } from "../protocol/bytes.ts";
import { hashOf } from "../protocol/codec.ts";

export function hashOfKey(key: string): string {
  return hashOf(encodeText(key));
}

/** In place of a key's hash, for the object that says that a tenant exists. No hash has a colon. */
export function presenceOf(tenant: string): string {
  return `tenant:${tenant}`;
}

/** What one key allows, in an object that the key's hash names. One that was only asked has no storage. */
export class Key implements KeyPeer {
  constructor(private readonly database: Pick<Database, "kv" | "deleteAll">) {}

  async put(grant: Grant): Promise<void> {
    this.database.kv.put("grant", grant);
  }

  async get(): Promise<Grant | undefined> {
    return this.database.kv.get("grant");
  }

  clear(): Promise<void> {
    return this.database.deleteAll();
  }
}
