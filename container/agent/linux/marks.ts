// Every process that a command starts carries that command's mark, as its soft limit on file locks.
// Linux has ignored that limit since 2.4.25, but still hands it down through fork, exec, setsid and
// `env -i`. So a daemon that has left its parent, group and session can be found, without cgroups,
// which a container may not create.
import { readFileSync } from "node:fs";
import { libc } from "./libc.ts";
import { type ContainerProcess, containerProcesses } from "./processes.ts";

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

export interface LiveProcess extends ContainerProcess {
  /** Its own mark or, where something such as sudo has reset that, its nearest ancestor's. */
  mark: Mark | undefined;
}

function markOf(pid: number): Mark | undefined {
  try {
    const mark = /^Max file locks +(\d+)/m.exec(readFileSync(`/proc/${pid}/limits`, "latin1"))?.[1];
    return mark ? Number(mark) : undefined;
  } catch {
    // It ended while we looked.
    return undefined;
  }
}

/** Every live process of this container but the agent and those above it, such as init. */
export function liveProcesses(): LiveProcess[] {
  const found = containerProcesses();
  for (let own = found.get(process.pid); own; own = found.get(own.parent)) found.delete(own.pid);
  const all = new Map<number, LiveProcess>();
  for (const each of found.values()) if (!each.ended) all.set(each.pid, { ...each, mark: markOf(each.pid) });
  for (const each of all.values()) {
    for (let above = all.get(each.parent); above && each.mark === undefined; above = all.get(above.parent)) {
      each.mark = above.mark;
    }
  }
  return [...all.values()];
}
