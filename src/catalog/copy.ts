import type { Bodies } from "../contracts/bodies.ts";
import type { Copy, Snapshot } from "../contracts/peers.ts";
import type { Platform } from "../contracts/platform.ts";
import type { SandboxInfo } from "../protocol/control.ts";
import { iso } from "../protocol/time.ts";
import { Store } from "../store/store.ts";
import { receive, sendAsSave } from "../store/transfer.ts";
import { askPeer } from "./peer-calls.ts";

/** An object's own store, with what it shares with the others. */
export function storeOf(
  platform: Pick<Platform, "tenant" | "database" | "clock" | "blobs" | "peers">,
  onChange: () => void,
): Store {
  const { database, clock, blobs, peers } = platform;
  return new Store(database, clock, { blobs, holders: () => peers.holders(), tenant: () => platform.tenant, onChange });
}

/**
 * A version for another store, which is kept from this call on. If more than `copyBytes` of its data has not moved to
 * the bucket, that is moved first, so that every copy shares it. Nothing for a store that has no version yet.
 */
export async function filesOf(store: Store, number: number | undefined, copyBytes: number): Promise<Copy["files"]> {
  if (!number) return undefined;
  const version = store.versions.get(number);
  const pin = store.pin(version);
  try {
    await store.mover.flush(version, copyBytes);
    store.packs.signal.throwIfAborted();
    return { roots: version.roots, exclude: version.exclude, ...sendAsSave(store, version) };
  } finally {
    pin.release();
  }
}

/** Makes a copy's files the head. The store holds their packs before it has anything of them. */
export async function takeIn(
  store: Store,
  { files }: Copy,
  { quota, bodies, signal }: { quota: number; bodies: Bodies; signal?: AbortSignal },
): Promise<void> {
  if (!files) return;
  const { frames, packed, ...selection } = files;
  const stored = packed?.chunks.map(([hash]) => hash);
  const pin = store.pin();
  for (const hash of stored ?? []) pin.add(hash);
  try {
    await askPeer(store.clock, signal, async (over) => {
      if (packed) await store.mover.share(packed);
      const parent = store.versions.head?.digest ?? null;
      await receive(store, bodies.piecesOf(frames, over), { ...selection, parent, quota, stored, checked: true });
    });
  } finally {
    pin.release();
  }
}

/** Lets go of a copy that will not be taken in, so that its source can collect the chunks. */
export async function discard(copy: Copy | undefined): Promise<void> {
  const frames = copy?.files?.frames;
  if (frames && !frames.locked) await frames.cancel().catch(() => {});
}

export function describeSystem(system: Snapshot | undefined): SandboxInfo["system"] {
  return system ? { takenAt: iso(system.takenAt), expiresAt: iso(system.expiresAt) } : null;
}
