// Mounts at rest. As with secrets, the object stores and passes their credentials sealed, and only the proxy opens them.
import { encodeText } from "../protocol/bytes.ts";
import { hashOf } from "../protocol/codec.ts";
import { SandloftError } from "../protocol/errors.ts";
import type { Credentials, Mount, MountSpec } from "../protocol/mounts.ts";
import { type AtRest, seal, unseal } from "./secrets.ts";

type StoredMount = Mount & { locked?: AtRest };

/** Empty, or a folder with a final slash. */
export function prefixOf({ prefix = "" }: Mount): string {
  return `${prefix}/`.replace(/^\/+/, "").replace(/\/+$/, "/");
}

function digestOf(parts: unknown[], length: number): string {
  return hashOf(encodeText(JSON.stringify(parts))).slice(0, length);
}

export function specOf(mount: StoredMount): MountSpec {
  const { path, readOnly = false, copy = false, s3fsOptions = [], bucket, endpoint } = mount;
  const spec = { path, readOnly, copy, s3fsOptions };
  const login = digestOf([mount.locked, mount.credentials, mount.region], 8);
  return { ...spec, name: digestOf([spec, bucket, endpoint, prefixOf(mount)], 24), login };
}

/** Nothing if no configured key opens them. A class's own mounts are never stored, and so never sealed. */
export function credentialsOf({ locked = {}, credentials }: StoredMount, keys: string[]): Credentials | undefined {
  const text = unseal(locked, keys);
  return text === undefined ? credentials : JSON.parse(text);
}

/** The form to store. The same input gives the same result, so that repeating a setting writes nothing. */
export function sealMounts(mounts: StoredMount[], before: StoredMount[], keys: string[]): StoredMount[] {
  return mounts.map(({ credentials, ...mount }) => {
    if (mount.endpoint === undefined || (mount.locked && !credentials)) return mount;
    // Otherwise whoever may change settings could reach more with them than they were given for.
    const old = before.find(
      (each) =>
        each.endpoint === mount.endpoint &&
        each.bucket === mount.bucket &&
        each.path === mount.path &&
        prefixOf(mount).startsWith(prefixOf(each)) &&
        (mount.readOnly || !each.readOnly),
    );
    if (!credentials && !old)
      throw new SandloftError("VALIDATION_FAILED", `credentials: are required for the mount at ${mount.path}.`);
    const text = JSON.stringify(credentials ?? old?.credentials);
    const isSame =
      old?.locked &&
      (!credentials || (unseal(old.locked, keys.slice(0, 1)) === text && !keys[0] === !old.locked.sealed));
    return { ...mount, locked: isSame ? old.locked : seal(text, keys) };
  });
}

export function withoutCredentials(mounts: StoredMount[]): Mount[] {
  return mounts.map(({ locked: _, credentials: _plain, ...mount }) => mount);
}
