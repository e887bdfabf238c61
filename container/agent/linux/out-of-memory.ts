import { openSync, readSync } from "node:fs";

/** The container's own count under either kind of cgroup, or else the machine's, which on Cloudflare is the same. */
const COUNTERS = ["/sys/fs/cgroup/memory.events", "/sys/fs/cgroup/memory/memory.oom_control", "/proc/vmstat"];

function openCounter(): number | undefined {
  for (const path of COUNTERS) {
    try {
      return openSync(path, "r");
    } catch {
      // This machine has another kind.
    }
  }
  return undefined;
}

const counter = openCounter();
const text = Buffer.alloc(16 * 1024);

/** How many processes the kernel has killed for lack of memory. */
export function killsForMemory(): number {
  const length = counter === undefined ? 0 : readSync(counter, text, 0, text.length, 0);
  return Number(/^oom_kill (\d+)/m.exec(text.toString("latin1", 0, length))?.[1] ?? 0);
}
