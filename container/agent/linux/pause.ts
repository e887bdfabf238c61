// Holds processes still for a moment. A container may not use the cgroup freezer, so this is done with signals.
//
// A shell with job control would see its child stop, and say so. So parents stop before their children and go on
// after them: by the time one can ask, there is nothing to report. And a stop makes a few calls, such as epoll_wait,
// fail with EINTR, so as few processes are stopped as will do.
import { readdirSync } from "node:fs";
import { libc } from "./libc.ts";
import { type LiveProcess, liveProcesses } from "./marks.ts";
import { statFields } from "./proc.ts";

/** How long one generation of processes may take to stop. One that takes longer is not counted as still. */
const STOP_WITHIN_MS = 500;
const POLL_MICROSECONDS = 50;
/** A process can fork between being listed and being stopped. */
const LISTINGS = 4;

const timespec = new BigInt64Array(2);

/** The CPU time of all its threads, in ns. Anyone may read any process's. */
function cpuTimeOf(pid: number): number {
  const clock = (~pid << 3) | 2;
  return libc.clock_gettime(clock, timespec) < 0 ? 0 : Number(timespec[0]) * 1e9 + Number(timespec[1]);
}

function threadStates(pid: number): string {
  try {
    return readdirSync(`/proc/${pid}/task`)
      .map((thread) => statFields(`${pid}/task/${thread}`)[0])
      .join("");
  } catch {
    return "";
  }
}

/** A thread that is waiting in the kernel stops before it runs again, once the stop has reached it. */
function hasStopped(pid: number): boolean {
  const states = threadStates(pid);
  return states === "D" || /^[TtZX]*$/.test(states) || (/^[TtZXD]*$/.test(states) && states.includes("T"));
}

function signal(pid: number, name: NodeJS.Signals): void {
  try {
    process.kill(pid, name);
  } catch {
    // It ended first.
  }
}

/** Whom to stop besides those that are named: what is running at this moment, what has run lately, or everything. */
export type Reach = "running" | "lately" | "all";

export class Pause {
  /** Processes that cannot run until `end`. */
  readonly still = new Set<number>();
  /** Parents first. One that was stopped already is not here, and so stays stopped. */
  readonly #signalled = new Set<number>();
  /** "Lately" is since this object was made. */
  readonly #cpuTimes = new Map(liveProcesses().map(({ pid }) => [pid, cpuTimeOf(pid)]));
  #startedAt: number | undefined;

  /** May be called again, to stop more. */
  stop(named: ReadonlySet<number>, reach: Reach, spared: ReadonlySet<number>): void {
    const isChosen = (pid: number): boolean =>
      reach === "all" ||
      named.has(pid) ||
      !this.#cpuTimes.has(pid) ||
      (reach === "lately" && cpuTimeOf(pid) !== this.#cpuTimes.get(pid)) ||
      /[RD]/.test(threadStates(pid));
    for (let listing = 0; listing < LISTINGS; listing++) {
      const all = new Map(liveProcesses().map((each) => [each.pid, each]));
      for (const pid of spared) all.delete(pid);
      const chosen = [...all.keys()].filter((pid) => !this.still.has(pid) && isChosen(pid));
      if (chosen.length === 0) return;
      for (const generation of generationsOf(chosen, all)) if (generation && !this.#stopTogether(generation)) return;
    }
  }

  /** Lets everything go on, and says for how many ms anything was stopped. */
  end(): number {
    for (const pid of [...this.#signalled].reverse()) signal(pid, "SIGCONT");
    return this.#startedAt === undefined ? 0 : performance.now() - this.#startedAt;
  }

  #stopTogether(pids: number[]): boolean {
    let waiting = pids.filter((pid) => !this.still.has(pid));
    for (const pid of waiting) {
      if (/T/.test(threadStates(pid))) continue;
      this.#startedAt ??= performance.now();
      this.#signalled.add(pid);
      signal(pid, "SIGSTOP");
    }
    for (const deadline = performance.now() + STOP_WITHIN_MS; performance.now() < deadline; ) {
      for (const pid of waiting) if (hasStopped(pid)) this.still.add(pid);
      waiting = waiting.filter((pid) => !this.still.has(pid));
      if (waiting.length === 0) return true;
      libc.usleep(POLL_MICROSECONDS);
    }
    return false;
  }
}

/**
 * The chosen processes and their ancestors, by depth. The leaders of their groups come too: if one exited
 * meanwhile and so orphaned its group, the kernel would hang up on the members that are stopped.
 */
function generationsOf(chosen: number[], all: Map<number, LiveProcess>): (number[] | undefined)[] {
  const generations: number[][] = [];
  const depths = new Map<number, number>();
  const place = (pid: number): number => {
    const [known, parent] = [depths.get(pid), all.get(pid)?.parent];
    if (known !== undefined || parent === undefined) return known ?? -1;
    // IDs are reused while the list is read, so parents can appear to form a loop.
    depths.set(pid, 0);
    const depth = place(parent) + 1;
    depths.set(pid, depth);
    generations[depth] ??= [];
    generations[depth].push(pid);
    return depth;
  };
  for (const pid of chosen) for (const each of [pid, Number(statFields(pid)[2])]) place(each);
  return generations;
}
