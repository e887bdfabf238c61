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

function derive(key: string): Buffer {
  return sha256(`sandloft secrets:${key}`);
}

/** Text at rest: `sealed` where a key was configured, and `value` where none was. */
export type AtRest = { value?: string; sealed?: string };

/** The form to store text in, under the first of `keys` if there is one. */
export function seal(value: string, [key]: string[]): AtRest {
  if (key === undefined) return { value };
  const nonce = randomBytes(NONCE_BYTES);
  const cipher = createCipheriv("aes-256-gcm", derive(key), nonce);
  const data = Buffer.concat([cipher.update(Buffer.from(value)), cipher.final()]);
  return { sealed: Buffer.concat([nonce, cipher.getAuthTag(), data]).toString("base64") };
}

/** Nothing if no configured key opens it. */
export function unseal({ value, sealed }: AtRest, keys: string[]): string | undefined {
  if (sealed === undefined) return value;
  const bytes = Buffer.from(sealed, "base64");
  for (const key of keys) {
    try {
      const decipher = createDecipheriv("aes-256-gcm", derive(key), bytes.subarray(0, NONCE_BYTES));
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
export function sealSecrets(network: Network, before: Network, keys: string[]): Network {
  return mapSecrets(network, ({ value: given, ...rest }, name) => {
    const old = Object.hasOwn(secretsOf(before), name) ? secretsOf(before)[name] : undefined;
    // Otherwise whoever may change settings could have the value sent to a host of their own.
    const noWider =
      old && rest.hosts.every((host) => old.hosts.includes(host)) && (!old.header || old.header === rest.header);
    const value = given ?? (noWider ? unseal(old, keys) : undefined);
    if (value === undefined) {
      const why = old && !noWider ? ", to give the secret to more hosts or headers" : "";
      throw new SandloftError("VALIDATION_FAILED", `network.secrets.${name}.value: is required${why}.`);
    }
    const stillSealed = old?.sealed && unseal(old, keys.slice(0, 1)) === value;
    return { ...rest, ...(stillSealed ? { sealed: old.sealed } : seal(value, keys)) };
  });
}

export function withoutValues(network: Network): Network {
  return mapSecrets(network, ({ hosts, header, always }) => ({ hosts, header, always }));
}

/** It follows from the name alone, so one that a program wrote to a file still works after a wake or in a fork. */
export function placeholderOf(name: string): string {
  return `sandloft-placeholder-${sha256(name).toString("hex").slice(0, 24)}`;
}
