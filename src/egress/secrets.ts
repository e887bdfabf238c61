// Secrets at rest. The object stores and passes them sealed, and only the proxy opens them.
import { createCipheriv, createDecipheriv, createHash, randomBytes } from "node:crypto";
import { SandloftError } from "../protocol/errors.ts";
import type { Network, Policy, Secret } from "../protocol/network.ts";

/** Has `sealed` in place of `value` where a key is configured. */
export type StoredSecret = Secret & { sealed?: string };

const [NONCE_BYTES, TAG_BYTES] = [12, 16];

function sha256(text: string): Buffer {
  return createHash("sha256").update(text).digest();
}

/** The first seals. The others still open, so that a key can be replaced. */
function keysOf(env: unknown): Buffer[] {
  const text = String(Object(env).SANDLOFT_SECRETS_KEY ?? "");
  return text.split(",").flatMap((key) => (key.trim() ? [sha256(`sandloft secrets:${key.trim()}`)] : []));
}

function seal(value: string, key: Buffer): string {
  const nonce = randomBytes(NONCE_BYTES);
  const cipher = createCipheriv("aes-256-gcm", key, nonce);
  const data = Buffer.concat([cipher.update(Buffer.from(value)), cipher.final()]);
  return Buffer.concat([nonce, cipher.getAuthTag(), data]).toString("base64");
}

/** Nothing if no configured key opens it. */
export function unseal({ value, sealed }: StoredSecret, env: unknown): string | undefined {
  if (sealed === undefined) return value;
  const bytes = Buffer.from(sealed, "base64");
  for (const key of keysOf(env)) {
    try {
      const decipher = createDecipheriv("aes-256-gcm", key, bytes.subarray(0, NONCE_BYTES));
      decipher.setAuthTag(bytes.subarray(NONCE_BYTES, NONCE_BYTES + TAG_BYTES));
      return Buffer.concat([decipher.update(bytes.subarray(NONCE_BYTES + TAG_BYTES)), decipher.final()]).toString();
    } catch {
      // Another key sealed it.
    }
  }
  return undefined;
}

export function secretsOf(network: Network): Record<string, StoredSecret> {
  return (typeof network === "object" && network.secrets) || {};
}

function mapSecrets(network: Network, change: (secret: StoredSecret, name: string) => StoredSecret): Network {
  if (!(network as Policy).secrets) return network;
  const changed = Object.entries(secretsOf(network)).map(([name, secret]) => [name, change(secret, name)]);
  return { ...(network as Policy), secrets: Object.fromEntries(changed) };
}

/** The form to store. The same input gives the same result, so that repeating a setting writes nothing. */
export function sealSecrets(network: Network, before: Network, env: unknown): Network {
  const [key] = keysOf(env);
  const firstKeyOnly = { SANDLOFT_SECRETS_KEY: String(Object(env).SANDLOFT_SECRETS_KEY).split(",")[0] };
  return mapSecrets(network, ({ value: given, ...rest }, name) => {
    const old = Object.hasOwn(secretsOf(before), name) ? secretsOf(before)[name] : undefined;
    // Otherwise whoever may change settings could have the value sent to a host of their own.
    const noWider =
      old && rest.hosts.every((host) => old.hosts.includes(host)) && (!old.header || old.header === rest.header);
    const value = given ?? (noWider ? unseal(old, env) : undefined);
    if (value === undefined) {
      const why = old && !noWider ? ", to give the secret to more hosts or headers" : "";
      throw new SandloftError("VALIDATION_FAILED", `network.secrets.${name}.value: is required${why}.`);
    }
    if (!key) return { ...rest, value };
    return { ...rest, sealed: old?.sealed && unseal(old, firstKeyOnly) === value ? old.sealed : seal(value, key) };
  });
}

export function withoutValues(network: Network): Network {
  return mapSecrets(network, ({ hosts, header, always }) => ({ hosts, header, always }));
}

/** It follows from the name alone, so one that a program wrote to a file still works after a wake or in a fork. */
export function placeholderOf(name: string): string {
  return `sandloft-placeholder-${sha256(name).toString("hex").slice(0, 24)}`;
}
