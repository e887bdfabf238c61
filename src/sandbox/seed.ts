import type { Version } from "../protocol/manifest.ts";
import type { SettingsPatch } from "../protocol/settings.ts";
import type { Store } from "../store/store.ts";
import { sendAsSave } from "../store/transfer.ts";
import type { SystemSnapshot } from "./record.ts";
import { localVault } from "./vault.ts";

/** What a new sandbox or template copies from an existing one. */
export interface Seed {
  settings: SettingsPatch;
  system?: SystemSnapshot;
  files?: Pick<Version, "roots" | "exclude"> & { frames: ReadableStream<Uint8Array> };
}

/** Nothing for a store that has no version yet. */
export function filesOf(store: Store, number: number | undefined): Seed["files"] {
  if (!number) return undefined;
  const version = store.versions.get(number);
  return { roots: version.roots, exclude: version.exclude, frames: sendAsSave(store, version) };
}

/** Makes a seed's files the first version of an empty store. */
export async function plant(store: Store, { files }: Seed, quota: number, signal?: AbortSignal): Promise<void> {
  if (!files) return;
  const { frames, ...selection } = files;
  await localVault(store, signal).receive(frames, { ...selection, parent: null, quota });
}
