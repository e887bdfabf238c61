import { Lock } from "../../../src/protocol/lock.ts";
import { fromByteString } from "../../../src/protocol/manifest.ts";
import { type EndedProcess, NAME_LENGTH, type RestoreResult, STOPPED_FOR_MS } from "../../../src/protocol/sync.ts";
import { commandLineOf } from "../commands/census.ts";
import type { ImageCommand } from "../commands/image-command.ts";
import { KILL_GRACE_MS } from "../commands/process.ts";
import type { Supervisor } from "../commands/supervisor.ts";
import { liveProcesses } from "../linux/marks.ts";
import { endAll } from "../linux/signals.ts";

type Restarted = Pick<RestoreResult, "restarted" | "restartedCommand">;

/** Keeps the services and the image's CMD stopped during a restore, but not for an object that never comes back. */
export class Standstill {
  readonly #turns = new Lock();
  #stopped: { command: boolean } | undefined;
  #lapse: NodeJS.Timeout | undefined;

  constructor(
    private readonly supervisor: Pick<Supervisor, "suspend" | "resume">,
    private readonly imageCommand: ImageCommand | undefined,
    private readonly lapseMs = STOPPED_FOR_MS,
  ) {}

  begin(): Promise<void> {
    return this.#turns.run(async () => {
      clearTimeout(this.#lapse);
      const [command = false] = await Promise.all([this.imageCommand?.stop(), this.supervisor.suspend()]);
      this.#stopped = { command: command || this.#stopped?.command === true };
      this.#lapse = setTimeout(() => void this.end(), this.lapseMs).unref();
    });
  }

  /** The restore is getting on. */
  renew(): void {
    this.#lapse?.refresh();
  }

  end(): Promise<Restarted> {
    return this.#turns.run(async () => {
      const stopped = this.#stopped;
      clearTimeout(this.#lapse);
      this.#stopped = this.#lapse = undefined;
      if (stopped?.command) this.imageCommand?.start();
      return stopped ? { restarted: this.supervisor.resume(), restartedCommand: stopped.command } : {};
    });
  }
}

/** Ends processes, given with the file that each is writing, and all their descendants. */
export async function endWriters(writers: Map<number, string>): Promise<EndedProcess[]> {
  const ended = Array.from(writers, ([pid, path]) => ({
    pid,
    command: commandLineOf(pid).slice(0, NAME_LENGTH),
    path: fromByteString(path).slice(0, NAME_LENGTH),
  }));
  // Found before any is signalled, since init adopts the children of one that has gone.
  const doomed = new Set(writers.keys());
  const children = Map.groupBy(liveProcesses(), ({ parent }) => parent);
  for (const pid of doomed) for (const child of children.get(pid) ?? []) doomed.add(child.pid);
  await endAll(({ pid, parent }) => {
    if (doomed.has(parent)) doomed.add(pid);
    return doomed.has(pid);
  }, KILL_GRACE_MS);
  return ended;
}
