// Every process that a command starts carries that command's mark, as its soft limit on file locks.
// Linux has ignored that limit since 2.4.25, but still hands it down through fork, exec, setsid and
// `env -i`. So a daemon that has left its parent, group and session can be found, without cgroups,
// which a container may not create.
import { readdirSync, readFileSync } from "node:fs";
import { libc } from "./libc.ts";

const RLIMIT_LOCKS = 10;
const UNLIMITED = 2n ** 64n - 1n;
const JOBS_PER_SCOPE = 2 ** 32;

/** A mark names a job, and the scope (a session, or none) in which it ran. */
export type Mark = number;

let scopes = 0;
let jobs = 0;

export function newScope(): number {
  return ++scopes;
}

export function newMark(scope: number): Mark {
  jobs = (jobs + 1) % JOBS_PER_SCOPE;
  return scope * JOBS_PER_SCOPE + jobs;
}

export function scopeOf(mark: Mark): number {
  return Math.floor(mark / JOBS_PER_SCOPE);
}

const limit = new BigUint64Array([UNLIMITED, UNLIMITED]);

/** Marks what `pid` starts from now on. 0 is the agent itself. */
export function setMark(pid: number, mark: Mark | undefined): void {
  limit[0] = mark === undefined ? UNLIMITED : BigInt(mark);
  libc.prlimit(pid, RLIMIT_LOCKS, limit, null);
}

export interface LiveProcess {
  pid: number;
  parent: number;
  leadsTerminal: boolean;
  /** Its own mark or, where something such as sudo has reset that, its nearest ancestor's. */
  mark: Mark | undefined;
}

const KERNEL_THREAD = 0x00200000;

function inspect(pid: number): LiveProcess | undefined {
  try {
    const stat = readFileSync(`/proc/${pid}/stat`, "latin1");
    const [state, parent, , session, terminal, , flags] = stat.slice(stat.lastIndexOf(")") + 2).split(" ");
    if (state === "Z" || Number(flags) & KERNEL_THREAD) return undefined;
    const mark = /^Max file locks +(\d+)/m.exec(readFileSync(`/proc/${pid}/limits`, "latin1"))?.[1];
    const leadsTerminal = Number(session) === pid && terminal !== "0";
    return { pid, parent: Number(parent), leadsTerminal, mark: mark ? Number(mark) : undefined };
  } catch {
    // It ended while we looked.
    return undefined;
  }
}

/** Every live process but the agent and those above it, such as init. */
export function liveProcesses(): LiveProcess[] {
  const all = new Map<number, LiveProcess>();
  for (const name of readdirSync("/proc")) {
    const found = /^\d+$/.test(name) ? inspect(Number(name)) : undefined;
    if (found) all.set(found.pid, found);
  }
  for (let own = all.get(process.pid); own; own = all.get(own.parent)) all.delete(own.pid);
  for (const each of all.values()) {
    for (let above = all.get(each.parent); above && each.mark === undefined; above = all.get(above.parent)) {
      each.mark = above.mark;
    }
  }
  return [...all.values()];
}
