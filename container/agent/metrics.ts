import { readFileSync, statfsSync } from "node:fs";
import { LIMITS } from "../../src/protocol/limits.ts";
import type { Sample } from "../../src/protocol/usage.ts";
import { containerProcesses } from "./linux/processes.ts";

const EVERY_MS = 5000;
/** USER_HZ, which is 100 on every architecture that Linux runs containers on. */
const TICKS_PER_SECOND = 100;

function read(path: string): string {
  try {
    return readFileSync(path, "latin1");
  } catch {
    return "";
  }
}

/** The CPU time of a process, and of every child that it has waited for. */
export function cpuSecondsOf(pid: number | string): number {
  const stat = read(`/proc/${pid}/stat`);
  const ticks = stat
    .slice(stat.lastIndexOf(")") + 2)
    .split(" ")
    .slice(11, 15);
  return ticks.reduce((sum, each) => sum + Number(each), 0) / TICKS_PER_SECOND;
}

/** Under Docker /proc/meminfo describes the host, so the container's cgroup comes first. */
function memory(): Pick<Sample, "memoryBytes" | "cacheBytes"> {
  const field = (text: string, name: string): number =>
    Number(new RegExp(`^${name}:? +(\\d+)`, "m").exec(text)?.[1] ?? 0);
  for (const [directory, usage, cache] of [
    ["/sys/fs/cgroup", "memory.current", "file"],
    ["/sys/fs/cgroup/memory", "memory.usage_in_bytes", "total_cache"],
  ] as const) {
    const used = Number(read(`${directory}/${usage}`));
    const cacheBytes = field(read(`${directory}/memory.stat`), cache);
    if (used > 0) return { memoryBytes: Math.max(0, used - cacheBytes), cacheBytes };
  }
  const info = read("/proc/meminfo");
  return {
    memoryBytes: (field(info, "MemTotal") - field(info, "MemAvailable")) * 1024,
    cacheBytes: field(info, "Cached") * 1024,
  };
}

/** The container's last hour. */
export class Sampler {
  readonly #kept: Sample[] = [];
  #cpuSeconds = 0;

  constructor() {
    setInterval(() => {
      if (this.#kept.push(this.#take()) > LIMITS.metricSamples) this.#kept.shift();
    }, EVERY_MS).unref();
  }

  /** A process that has ended is counted in whichever waited for it, at last in init. */
  get cpuSeconds(): number {
    const pids = [...containerProcesses().keys()];
    this.#cpuSeconds = Math.max(
      this.#cpuSeconds,
      pids.reduce((sum, pid) => sum + cpuSecondsOf(pid), 0),
    );
    return this.#cpuSeconds;
  }

  /** The last is of this moment. */
  get samples(): Sample[] {
    return [...this.#kept, this.#take()];
  }

  #take(): Sample {
    const { cpuSeconds } = this;
    const now = Date.now();
    // A span of a few ticks would give a figure that is mostly rounding.
    const before = this.#kept.findLast(({ at }) => now - Date.parse(at) > 1000);
    const spanMs = before ? now - Date.parse(before.at) : Math.max(1000, performance.now());
    const { blocks, bfree, bsize } = statfsSync("/");
    return {
      at: new Date(now).toISOString(),
      cpuSeconds,
      cpuPercent: Math.round(((cpuSeconds - (before?.cpuSeconds ?? 0)) / spanMs) * 1e6) / 10,
      ...memory(),
      diskBytes: (blocks - bfree) * bsize,
    };
  }
}
