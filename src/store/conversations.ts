// The object's half of every save and restore. src/protocol/sync.ts describes the wire.

import * as z from "zod";
import type { Frames, Incoming, Received, Resumable, Vault } from "../contracts/vault.ts";
import { failedWith, ignoring, messageOf, SandloftError } from "../protocol/errors.ts";
import { messageFrame } from "../protocol/frames.ts";
import type { Checkpoint } from "../protocol/history.ts";
import { MiB } from "../protocol/limits.ts";
import { digestOf, type Version } from "../protocol/manifest.ts";
import { agentIsOld, misbehaved } from "../protocol/reply.ts";
import {
  type ClearRequest,
  type EndedProcess,
  type RestoreRequest,
  type RestoreResult,
  type RewriteRequest,
  restorePlan,
  restoreResult,
  type SaveRequest,
  type Selection,
  SYNC_PATH,
  type UndoRequest,
} from "../protocol/sync.ts";
import { makeRoom } from "./quota.ts";
import type { Store } from "./store.ts";
import { dataOf, send } from "./transfer.ts";
import { EMPTY_VOLUME, localVault } from "./vault.ts";
import { ask, post, type Wire } from "./wire.ts";

export interface SaveOptions
  extends Omit<SaveRequest, "parent" | "resumes" | "stored">,
    Pick<Incoming, "quota" | "mayPassQuota"> {}

function framesIn({ body }: Response): ReadableStream<Uint8Array> {
  if (!body) throw misbehaved("sent an empty save");
  return body;
}

function finished(outcome: Received | Resumable): Received {
  if ("stored" in outcome) throw misbehaved("offered to resume a save that it was told to make");
  return outcome;
}

/** Saves the container's files as a vault's next version. A failure leaves the head as it was, and the next try sends only the rest. */
export async function save(wire: Wire, vault: Vault, options: SaveOptions): Promise<Received> {
  const { quota, mayPassQuota, ...request } = options;
  const { roots, exclude } = request;
  const parent = (await vault.head(true))?.digest ?? null;
  const attempt = async (stored?: string[]): ReturnType<Vault["receive"]> => {
    const response = await wire.post(SYNC_PATH.save, {
      ...request,
      parent,
      resumes: true,
      stored,
    } satisfies SaveRequest);
    return vault.receive(framesIn(response), { roots, exclude, parent, quota, mayPassQuota, stored });
  };
  try {
    const first = await attempt();
    return finished("stored" in first ? await attempt(first.stored) : first);
  } catch (error) {
    if (!failedWith(error, "QUOTA_EXCEEDED")) throw error;
    const largest = await ask(wire, SYNC_PATH.largest, request, z.string().max(16_384));
    const remedy = 'Delete files or checkpoints, leave directories out with "exclude", or raise "storageQuota".';
    throw new SandloftError("QUOTA_EXCEEDED", `${error.message} The largest directories: ${largest}. ${remedy}`);
  }
}

/** A periodic save waits this many times as long as the last one paused writers: under 5% of the time, with a margin. */
const WAIT_PER_PAUSE = 25;
/** On average, periodic saves read files that keep changing no faster than this. */
const REREAD_BYTES_PER_MS = (10 * MiB) / 1000;
/** The agent supplies the figures, so it could otherwise put saves off for ever. */
const LONGEST_WAIT_MS = 5 * 60_000;

/** How long after a save the next periodic one should come, given that the settings ask for one every `everyMs`. */
export function nextSaveIn(
  everyMs: number,
  { pausedMs = 0, rereadBytes = 0 }: Pick<Received, "pausedMs" | "rereadBytes">,
): number {
  const earned = Math.max(pausedMs * WAIT_PER_PAUSE, rereadBytes / REREAD_BYTES_PER_MS);
  return Math.max(everyMs, Math.min(Math.ceil(earned), LONGEST_WAIT_MS));
}

export interface LoadOptions extends Pick<RestoreRequest, "mount" | "skip" | "keeping"> {
  /**
   * - `everything`: the disk is new, so all the data is sent.
   * - `differences`: the agent is asked what it lacks first. That also resumes a load that broke off.
   * - `compare`: the same, for a snapshot's disk, whose files the agent reads to find out.
   * - `keepDisk`: the disk is newer than the vault, so the agent only learns the head.
   * - `sinceOpening`: the same, for a disk that was the head when the agent was opened.
   */
  mode: "everything" | "differences" | "compare" | "keepDisk" | "sinceOpening";
}

/** Makes the container's files equal a vault's head, whose number it gives. With no head it does nothing, and gives 0. */
export async function load(
  wire: Wire,
  vault: Vault,
  { mode, ...place }: LoadOptions,
): Promise<RestoreResult & { version: number }> {
  const version = (await vault.head())?.number ?? 0;
  if (version === 0) return { version };
  const request = {
    ...place,
    keepDisk: mode === "keepDisk" || mode === "sinceOpening",
    sinceOpening: mode === "sinceOpening",
  };
  const restoreWith = async (only?: string[]): Promise<RestoreResult & { version: number }> => ({
    ...(await ask(wire, SYNC_PATH.restore, await vault.send(version, request, only), restoreResult)),
    version,
  });
  if (mode !== "differences" && mode !== "compare") return restoreWith(request.keepDisk ? [] : undefined);
  const asking = { ...request, compare: mode === "compare" };
  const { needed } = await ask(wire, SYNC_PATH.plan, await vault.send(version, asking, []), restorePlan);
  // A running process may change a file after the plan was made. With every chunk, any plan can be carried out.
  return (await restoreWith(needed).catch(ignoring("RESOURCE_BUSY"))) ?? restoreWith();
}

/** Removes the files of a volume that has been detached. */
export async function unload(wire: Wire, mount: string): Promise<void> {
  const request: RestoreRequest = { mount, skip: [], version: EMPTY_VOLUME };
  const frames = new Blob([messageFrame(request)]).stream();
  await ask(wire, SYNC_PATH.restore, frames, restoreResult);
}

/**
 * Makes a version the head, and gives the checkpoint that undoes that. It is all that the restore of a sleeping
 * sandbox needs.
 */
export function moveHead(store: Store, version: Version, quota: number, note?: string): Checkpoint {
  const { head } = store.versions;
  if (!head) throw new SandloftError("RESTORE_FAILED", "Nothing has been saved, so there is nothing to go back from.");
  const undo = store.checkpoints.add(head.number, "undo", undefined, note);
  store.versions.append(version);
  makeRoom(store, quota);
  return undo;
}

export interface RestoreOptions extends Omit<Selection, "mount"> {
  /** The version to go back to. */
  version: number;
  quota: number;
  restartServices: boolean;
  /** For the undo checkpoint. */
  note?: string;
  /**
   * Called in the same turn as the head moves, so that what it writes is kept or lost with that. A failure before it
   * has changed no file. After it the disk may be half rewritten, and the container must be given up.
   */
  onHeadMoved(undo: Checkpoint, saved: Received): void;
}

export interface Restored extends RestoreResult {
  undo: Checkpoint;
  ended: EndedProcess[];
}

/** Restores a running sandbox: stops, saves the undo, moves the head, rewrites, and starts again. */
export async function restoreInPlace(wire: Wire, store: Store, options: RestoreOptions): Promise<Restored> {
  const { roots, exclude, skip, quota, onHeadMoved } = options;
  const vault = localVault(store);
  const target = store.versions.get(options.version);
  const pin = store.pin(target);
  try {
    const prepared = await saveUndo(wire, store, target, options);
    const saved = prepared ?? (await save(wire, vault, { roots, exclude, skip, quota, mayPassQuota: true }));
    const undo = moveHead(store, target, quota, options.note);
    onHeadMoved(undo, saved);
    if (!prepared?.plan) {
      const { leftOut } = await load(wire, vault, { mode: "differences", skip, keeping: { roots, exclude } });
      return { undo, ended: [], leftOut };
    }
    const { needed, ended } = prepared.plan;
    return { ...(await rewrite(wire, store, target, needed)), undo, ended };
  } finally {
    pin.release();
  }
}

function rewrite(wire: Wire, store: Store, target: Version, needed: string[]): Promise<RestoreResult> {
  const first: RewriteRequest = { target: digestOf(target) };
  return ask(wire, SYNC_PATH.rewrite, send(store, target, { first, chunks: dataOf(target, needed) }), restoreResult);
}

/** An `UndoRequest` on top of the head, and the target's manifest chunks that the head lacks. */
function framesOfTarget(store: Store, target: Version, options: Stopping): Frames {
  const { roots, exclude, skip, restartServices: stop } = options;
  const held = new Set(store.headVersion?.manifest);
  const { data: _, ...outline } = target;
  const first: UndoRequest = {
    roots,
    exclude,
    skip,
    parent: store.versions.head?.digest ?? null,
    target: outline,
    stop,
  };
  return send(store, target, { first, chunks: target.manifest.filter((hash) => !held.has(hash)) });
}

type Stopping = Omit<RestoreOptions, "version" | "onHeadMoved">;

/** Nothing if the agent is too old to know the route. It has then stopped nothing, and cannot. */
async function saveUndo(wire: Wire, store: Store, target: Version, options: Stopping): Promise<Received | undefined> {
  const parent = store.beginSave()?.digest ?? null;
  const frames = framesOfTarget(store, target, options);
  const response = await post(wire, SYNC_PATH.undo, frames).catch(ignoring("ROUTE_NOT_FOUND"));
  return response && thawingOnFailure(wire, () => receiveUndo(store, response, parent, options));
}

async function receiveUndo(
  store: Store,
  response: Response,
  parent: string | null,
  options: Stopping,
): Promise<Received> {
  const { roots, exclude, quota } = options;
  return finished(
    await localVault(store).receive(framesIn(response), { roots, exclude, parent, quota, mayPassQuota: true }),
  );
}

async function thawingOnFailure<T>(wire: Wire, work: () => Promise<T>): Promise<T> {
  try {
    return await work();
  } catch (error) {
    // If this fails too, the agent starts things again by itself.
    await ask(wire, SYNC_PATH.thaw, {}, z.unknown()).catch(() => {});
    throw error;
  }
}

/** An edit was not made, for a `cause` that is no fault of a save. */
export class EditRefused extends Error {}

export interface EditOptions extends Omit<RestoreOptions, "version"> {
  /** The files that are to be replaced or removed, as byte strings. */
  replaced: string[];
  /** The head with the edits made. It is asked once the undo has been saved, and keeps its own chunks pinned. */
  target(): Promise<Version>;
}

/** As `restoreInPlace`, for some paths. Whatever programs write elsewhere meanwhile stays, and is in the next save. */
export async function editInPlace(wire: Wire, store: Store, options: EditOptions): Promise<Restored> {
  const { roots, exclude, skip, quota, restartServices: stop, replaced: paths } = options;
  const parent = store.beginSave()?.digest ?? null;
  const request: ClearRequest = { roots, exclude, skip, parent, stop, paths };
  const refuse = (cause: unknown): never => {
    throw new EditRefused(messageOf(cause), { cause });
  };
  const response = await wire.post(SYNC_PATH.clear, request).catch(ignoring("ROUTE_NOT_FOUND"));
  if (!response) return refuse(agentIsOld());
  const { saved, target, needed } = await thawingOnFailure(wire, async () => {
    const saved = await receiveUndo(store, response, parent, options);
    const target = await options.target().catch(refuse);
    return { saved, target, ...(await ask(wire, SYNC_PATH.aim, framesOfTarget(store, target, options), restorePlan)) };
  });
  const undo = moveHead(store, target, quota, options.note);
  options.onHeadMoved(undo, saved);
  return { ...(await rewrite(wire, store, target, needed)), undo, ended: saved.plan?.ended ?? [] };
}
