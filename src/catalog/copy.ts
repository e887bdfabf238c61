import type { Copy, Snapshot } from "../contracts/peers.ts";
import type { Vault } from "../contracts/vault.ts";
import type { SandboxInfo } from "../protocol/control.ts";
import { iso } from "../protocol/time.ts";
import type { Store } from "../store/store.ts";
import { sendAsSave } from "../store/transfer.ts";

/** Nothing for a store that has no version yet. */
export function filesOf(store: Store, number: number | undefined): Copy["files"] {
  if (!number) return undefined;
  const version = store.versions.get(number);
  return { roots: version.roots, exclude: version.exclude, frames: sendAsSave(store, version) };
}

/** Makes a copy's files the first version of an empty store. */
export async function takeIn(vault: Vault, { files }: Copy, quota: number): Promise<void> {
  if (!files) return;
  const { frames, ...selection } = files;
  await vault.receive(frames, { ...selection, parent: null, quota });
}

/** Lets go of a copy that will not be taken in, so that its source can collect the chunks. */
export async function discard(copy: Copy | undefined): Promise<void> {
  const frames = copy?.files?.frames;
  if (frames && !frames.locked) await frames.cancel().catch(() => {});
}

export function describeSystem(system: Snapshot | undefined): SandboxInfo["system"] {
  return system ? { takenAt: iso(system.takenAt), expiresAt: iso(system.expiresAt) } : null;
}
