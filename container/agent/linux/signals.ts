import { type LiveProcess, liveProcesses } from "./marks.ts";

export type Selector = (process: LiveProcess) => boolean;

/** Signals the chosen processes, and says how many there were. 0 only counts them. */
export function signalAll(chosen: Selector, signal: NodeJS.Signals | number): number {
  const targets = liveProcesses().filter(chosen);
  for (const { pid } of targets) {
    try {
      process.kill(pid, signal);
    } catch {
      // It ended first.
    }
  }
  return targets.length;
}

/** Repeats `signal` until nothing chosen is left, or the time is up. Says whether nothing is left. */
async function signalUntilGone(chosen: Selector, signal: NodeJS.Signals | 0, withinMs: number): Promise<boolean> {
  const deadline = performance.now() + withinMs;
  for (let pause = 2; signalAll(chosen, signal) > 0; pause = Math.min(pause * 2, 50)) {
    if (performance.now() >= deadline) return false;
    await Bun.sleep(pause);
  }
  return true;
}

/** SIGTERM, and up to `graceMs` for it to work. */
export async function askToEnd(chosen: Selector, graceMs: number): Promise<boolean> {
  if (signalAll(chosen, "SIGTERM") === 0) return true;
  // A stopped process would not see the request.
  signalAll(chosen, "SIGCONT");
  return signalUntilGone(chosen, 0, graceMs);
}

/** A process that is stuck in the kernel outlasts SIGKILL, and must not hold its killer for ever. */
const KILL_WAIT_MS = 5000;

/** SIGTERM, then SIGKILL again and again, since a dying tree can still fork. */
export async function endAll(chosen: Selector, graceMs: number): Promise<void> {
  if (!(await askToEnd(chosen, graceMs))) await signalUntilGone(chosen, "SIGKILL", KILL_WAIT_MS);
}
