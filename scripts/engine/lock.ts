// File locks, which the kernel releases when their holder dies, however it dies. Linux only.
import { closeSync, mkdirSync, openSync } from "node:fs";
import { dirname } from "node:path";
import { say } from "../common.mjs";
import { attempt, stopRequested, waitFor } from "../process.ts";

export type Unlock = () => void;

export async function tryLock(file: string, mode: "shared" | "exclusive"): Promise<Unlock | undefined> {
  mkdirSync(dirname(file), { recursive: true });
  const fd = openSync(file, "a");
  // The lock belongs to the open file, which this process keeps after flock has exited.
  const { ok } = await attempt(["flock", "--nonblock", `--${mode}`, "3"], {
    stdio: ["ignore", "ignore", "ignore", fd],
  });
  if (ok) return () => closeSync(fd);
  closeSync(fd);
  return undefined;
}

/** Waits for an exclusive lock, naming what it waits for if that takes a while. */
export async function lock(file: string, holder: string, { cleaningUp = false } = {}): Promise<Unlock> {
  let unlock: Unlock | undefined;
  const take = async () => {
    if (!cleaningUp) stopRequested.throwIfAborted();
    unlock = await tryLock(file, "exclusive");
    return unlock !== undefined;
  };
  if (!(await waitFor(take, 2000))) {
    say(`Waiting for ${holder}`);
    await waitFor(take, Number.POSITIVE_INFINITY);
  }
  return unlock as Unlock;
}

export async function withLock<T>(file: string, holder: string, work: () => Promise<T>): Promise<T> {
  const unlock = await lock(file, holder);
  return work().finally(unlock);
}
