import { concat } from "../protocol/bytes.ts";
import { LIMITS } from "../protocol/limits.ts";
import { hostOf, isAmong } from "./rules.ts";
import { placeholderOf, type StoredSecret, unseal } from "./secrets.ts";

/** Text that went out in place of the sandbox's own, and that must not come back. */
export type Swaps = Map<string, string>;

/** git and curl send a password inside base64. */
function inBasic(header: string, change: (text: string) => string): string {
  const [, scheme, credentials] = /^(Basic +)([A-Za-z0-9+/]+=*)$/i.exec(header) ?? [];
  const plain = Buffer.from(credentials ?? "", "base64").toString("latin1");
  return change(plain) === plain ? header : scheme + btoa(change(plain));
}

/** Puts each secret that is meant for this URL where its placeholder stands. Throws if one cannot be opened. */
export function inject(headers: Headers, url: URL, secrets: Record<string, StoredSecret>, keys: string[]): Swaps {
  const swaps: Swaps = new Map();
  for (const [name, secret] of Object.entries(secrets)) {
    if (!isAmong(hostOf(url), secret.hosts)) continue;
    const placeholder = placeholderOf(name);
    const value = unseal(secret, keys);
    // Even if this request has none: the server may give back what an earlier one brought.
    if (value !== undefined && value.length >= LIMITS.shortestSecret) swaps.set(value, placeholder);
    if (url.protocol !== "https:") continue;
    if (secret.always && secret.header) headers.set(secret.header, placeholder);
    const fill = (text: string): string =>
      text.replaceAll(placeholder, () => {
        if (value === undefined) throw new Error(`SANDLOFT_SECRETS_KEY does not open the secret ${name}. Set it again`);
        return value;
      });
    for (const [header, text] of [...headers]) {
      if (secret.header !== undefined && secret.header.toLowerCase() !== header) continue;
      const basic = inBasic(text, fill);
      if (basic !== text) swaps.set(basic.replace(/^\w+ +/, ""), text.replace(/^\w+ +/, ""));
      headers.set(header, fill(basic));
    }
  }
  return swaps;
}

/** For a reply whose length is fixed: each placeholder is cut or padded to the length of what it stands for. */
export function ofEqualLength(swaps: Swaps): Swaps {
  return new Map(Array.from(swaps, ([real, own]) => [real, own.padEnd(real.length, "*").slice(0, real.length)]));
}

export function scrubText(text: string, swaps: Swaps): string {
  return [...swaps].reduce((all, [real, own]) => all.replaceAll(real, () => own), text);
}

async function* replaced(source: AsyncIterable<Uint8Array>, real: Buffer, own: Buffer): AsyncGenerator<Uint8Array> {
  let held: Uint8Array = new Uint8Array();
  for await (const piece of source) {
    let rest = Buffer.concat([held, piece]);
    const parts: Uint8Array[] = [];
    for (let at = rest.indexOf(real); at >= 0; at = rest.indexOf(real)) {
      parts.push(rest.subarray(0, at), own);
      rest = rest.subarray(at + real.length);
    }
    // Only what may begin the secret waits, so that an event stream is not held up.
    let end = Math.max(0, rest.length - real.length + 1);
    while (
      end < rest.length &&
      (rest[end] !== real[0] || !rest.subarray(end).equals(real.subarray(0, rest.length - end)))
    )
      end++;
    held = rest.subarray(end);
    if (end > 0 || parts.length > 0) yield concat([...parts, rest.subarray(0, end)]);
  }
  if (held.length > 0) yield held;
}

/** A server that repeats a request's headers, as in "invalid key: …", gives the sandbox only its placeholder. */
export function scrubBody(body: AsyncIterable<Uint8Array>, swaps: Swaps): AsyncIterable<Uint8Array> {
  return [...swaps].reduce((source, [real, own]) => replaced(source, Buffer.from(real), Buffer.from(own)), body);
}
