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

export function specOf(mount: Mount): MountSpec {
  const { path, readOnly = false, copy = false, s3fsOptions = [], bucket, endpoint } = mount;
  const spec = { path, readOnly, copy, s3fsOptions };
  return { ...spec, name: hashOf(encodeText(JSON.stringify([spec, bucket, endpoint, prefixOf(mount)]))).slice(0, 24) };
}

/** Nothing if no configured key opens them. */
export function credentialsOf({ locked = {} }: StoredMount, keys: string[]): Credentials | undefined {
  const text = unseal(locked, keys);
  return text === undefined ? undefined : JSON.parse(text);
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
    const text = JSON.stringify(credentials);
    const isSame =
      old?.locked &&
      (!credentials || (unseal(old.locked, keys.slice(0, 1)) === text && !keys[0] === !old.locked.sealed));
    return { ...mount, locked: isSame ? old.locked : seal(text, keys) };
  });
}

export function withoutCredentials(mounts: StoredMount[]): Mount[] {
  return mounts.map(({ locked: _, ...mount }) => mount);
}
