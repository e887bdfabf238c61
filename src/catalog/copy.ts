import type { Bodies } from "../contracts/bodies.ts";
import type { Copy, Snapshot } from "../contracts/peers.ts";
import type { SandboxInfo } from "../protocol/control.ts";
import { iso } from "../protocol/time.ts";
import type { Store } from "../store/store.ts";
import { receive, sendAsSave } from "../store/transfer.ts";
import { askPeer } from "./peer-calls.ts";

/** Nothing for a store that has no version yet. */
export function filesOf(store: Store, number: number | undefined): Copy["files"] {
  if (!number) return undefined;
  const version = store.versions.get(number);
  return { roots: version.roots, exclude: version.exclude, frames: sendAsSave(store, version) };
}

/** Makes a copy's files the first version of an empty store. */
export async function takeIn(
  store: Store,
  { files }: Copy,
  { quota, bodies, signal }: { quota: number; bodies: Bodies; signal?: AbortSignal },
): Promise<void> {
  if (!files) return;
  const { frames, ...selection } = files;
  await askPeer(store.clock, signal, (over) =>
    receive(store, bodies.piecesOf(frames, over), { ...selection, parent: null, quota }),
  );
}

/** Lets go of a copy that will not be taken in, so that its source can collect the chunks. */
export async function discard(copy: Copy | undefined): Promise<void> {
  const frames = copy?.files?.frames;
  if (frames && !frames.locked) await frames.cancel().catch(() => {});
}

export function describeSystem(system: Snapshot | undefined): SandboxInfo["system"] {
  return system ? { takenAt: iso(system.takenAt), expiresAt: iso(system.expiresAt) } : null;
}
