// Hundreds of processes may each keep a log, which together could outgrow a small instance.
import { Tail } from "../../../src/protocol/capture.ts";
import { LIMITS, MiB } from "../../../src/protocol/limits.ts";
import { limitGarbage, MEMORY_BYTES } from "../memory.ts";

const ALL_LOGS_BYTES = MEMORY_BYTES / 8;

const logs = new Set<WeakRef<Tail>>();
let unchecked = 0;

export function newLog(): Tail {
  const log = new Tail(LIMITS.logBytes);
  logs.add(new WeakRef(log));
  noteLogged(1024);
  return log;
}

/** Call it after each write. Once all logs together are too long, the longest lose their beginnings. */
export function noteLogged(bytes: number): void {
  unchecked += bytes;
  if (unchecked < MiB) return;
  unchecked = 0;
  for (const log of logs) if (!log.deref()) logs.delete(log);
  const all = [...logs].flatMap((log) => log.deref() ?? []);
  const total = (): number => all.reduce((sum, { size }) => sum + size, 0);
  for (let most = LIMITS.logBytes / 2; total() > ALL_LOGS_BYTES; most = Math.floor(most / 2)) {
    for (const log of all) log.trim(most);
  }
  limitGarbage();
}
