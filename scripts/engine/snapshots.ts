// Snapshots of containers, which workerd keeps as images and never deletes.
import { createHash, randomBytes } from "node:crypto";
import { existsSync, mkdirSync, readdirSync, readFileSync, renameSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { cacheDir, say } from "../common.mjs";
import { attempt, type Env, lines } from "../process.ts";
import { docker, removeNamedImages } from "./containers.ts";
import { storedIds } from "./stored-ids.ts";

const PREFIX = "workerd-container-snap-";
const STATE_LABEL = "sandloft.state";
/** The platform forgets a snapshot that has not been used for this long. */
const LIFE_MS = 30 * 86_400_000;
const notesDir = join(cacheDir, "snapshots");

/** What one state folder referred to when it was last read. */
interface Note {
  stateDir: string;
  label: string;
  ids: string[];
  at: number;
}

function fileOf({ stateDir, label }: Note): string {
  return join(notesDir, `${createHash("sha256").update(`${label} ${stateDir}`).digest("hex").slice(0, 16)}.json`);
}

function readLabel(stateDir: string): string | undefined {
  const file = join(stateDir, "sandloft-id");
  return existsSync(file) ? `${STATE_LABEL}=${readFileSync(file, "utf8").replace(/\W/g, "")}` : undefined;
}

/**
 * For the images that a run builds. Its containers inherit the label, and their snapshots do too. It is kept in the
 * folder, so that one which has been moved aside does not lose its snapshots to a new folder at the same path.
 */
export function stateLabel(stateDir: string): string {
  const known = readLabel(stateDir);
  if (known) return known;
  const id = randomBytes(8).toString("hex");
  mkdirSync(stateDir, { recursive: true });
  writeFileSync(join(stateDir, "sandloft-id"), id);
  return `${STATE_LABEL}=${id}`;
}

async function listSnapshots(env: Env, label?: string): Promise<string[]> {
  const filters = [`--filter=reference=${PREFIX}*`, ...(label ? [`--filter=label=${label}`] : [])];
  const { stdout } = await attempt(docker(env, "images", "--format", "{{.Repository}}", ...filters), { env });
  return lines(stdout).flatMap((name) => name.split(PREFIX)[1] ?? []);
}

/** Removes the snapshots that have a label, but for those in `kept`. */
export async function removeSnapshots(env: Env, label: string, kept = new Set<string>()): Promise<void> {
  const images = (await listSnapshots(env, label)).filter((id) => !kept.has(id)).map((id) => PREFIX + id);
  await removeNamedImages(env, images);
}

function writeNote(note: Note): void {
  const file = fileOf(note);
  mkdirSync(notesDir, { recursive: true });
  // By a rename, since another run may be reading it.
  writeFileSync(`${file}.${process.pid}`, JSON.stringify(note));
  renameSync(`${file}.${process.pid}`, file);
}

function readNotes(): Note[] {
  const names = readdirSync(notesDir).filter((name) => name.endsWith(".json"));
  return names.map((name) => JSON.parse(readFileSync(join(notesDir, name), "utf8")));
}

/**
 * Removes the snapshots that were taken for a state folder, and that nothing refers to any more. Its wrangler must not
 * be running. A copy of a project refers to the original's snapshots, so each folder leaves a note of what it needs.
 */
export async function collectSnapshots(env: Env, stateDir: string): Promise<void> {
  const present = await listSnapshots(env);
  if (present.length === 0) return;
  const label = stateLabel(stateDir);
  let notes: Note[];
  try {
    const stored = await storedIds(stateDir);
    writeNote({ stateDir, label, ids: present.filter((id) => stored.has(id)), at: Date.now() });
    notes = readNotes();
  } catch (error) {
    return say(`No snapshot was removed, since it is not known which are in use: ${(error as Error).message}`);
  }
  // A folder that is missing may only have been moved, so its snapshots are left to expire.
  const expired = notes.filter((note) => readLabel(note.stateDir) !== note.label && Date.now() - note.at > LIFE_MS);
  const kept = new Set(notes.flatMap((note) => (expired.includes(note) ? [] : note.ids)));
  await removeSnapshots(env, label, kept);
  for (const note of expired) {
    await removeSnapshots(env, note.label, kept);
    const isDone = (await listSnapshots(env, note.label)).length === 0;
    if (isDone) rmSync(fileOf(note), { force: true });
  }
}
