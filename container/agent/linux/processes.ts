// Which processes are this container's. Under a compatibility date before 2026-04-01 a container shares its host's
// process IDs, so /proc lists the whole machine, and a signal to everything in it would stop the host.
// This is the only place that lists /proc.
import { closeSync, openSync, readdirSync, readFileSync, readSync } from "node:fs";

export interface ContainerProcess {
  pid: number;
  parent: number;
  leadsTerminal: boolean;
  /** It has exited, and waits for its parent to collect it. */
  ended: boolean;
}

const KERNEL_THREAD = 0x00200000;

function inspect(pid: number): ContainerProcess | undefined {
  try {
    const stat = readFileSync(`/proc/${pid}/stat`, "latin1");
    const [state, parent, , session, terminal, , flags] = stat.slice(stat.lastIndexOf(")") + 2).split(" ");
    if (Number(flags) & KERNEL_THREAD) return undefined;
    const leadsTerminal = Number(session) === pid && terminal !== "0";
    return { pid, parent: Number(parent), leadsTerminal, ended: state === "Z" };
  } catch {
    // It ended while we looked.
    return undefined;
  }
}

const line = Buffer.alloc(32);

/**
 * The ID of the first mount that a process sees, which no other mount namespace has. Unlike the links in
 * /proc/<pid>/ns, root can read it for another user's process without CAP_SYS_PTRACE.
 */
function firstMountOf(pid: number): string | undefined {
  try {
    const fd = openSync(`/proc/${pid}/mountinfo`, "r");
    try {
      return /^\d+/.exec(line.toString("latin1", 0, readSync(fd, line)))?.[0];
    } finally {
      closeSync(fd);
    }
  } catch {
    return undefined;
  }
}

const OWN_MOUNT = firstMountOf(process.pid);

function seesOurMounts(pid: number): boolean {
  return OWN_MOUNT !== undefined && firstMountOf(pid) === OWN_MOUNT;
}

/** Whether processes of the host, or of another container, can be seen and signalled from this one. */
export const SHARES_PROCESS_IDS = !seesOurMounts(1);

/**
 * This container's processes, with the agent and its init: those that see the container's mounts, and their
 * descendants, which may have left those by chroot or unshare. Init adopts orphans, so a daemon stays a descendant.
 */
export function containerProcesses(): Map<number, ContainerProcess> {
  const visible = new Map<number, ContainerProcess>();
  for (const name of readdirSync("/proc")) {
    const found = /^\d+$/.test(name) ? inspect(Number(name)) : undefined;
    if (found) visible.set(found.pid, found);
  }
  const verdicts = new Map([
    [process.pid, true],
    [1, !SHARES_PROCESS_IDS],
  ]);
  const isOurs = (pid: number): boolean => {
    const [known, parent] = [verdicts.get(pid), visible.get(pid)?.parent];
    if (known !== undefined || parent === undefined) return known ?? false;
    // IDs are reused while the list is read, so parents can appear to form a loop.
    verdicts.set(pid, false);
    const verdict = isOurs(parent) || seesOurMounts(pid);
    verdicts.set(pid, verdict);
    return verdict;
  };
  return new Map([...visible].filter(([pid]) => isOurs(pid)));
}
