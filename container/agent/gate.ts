import { errorResponse, SandloftError } from "../../src/protocol/errors.ts";
import { HEADER, type Refusal } from "../../src/protocol/wire.ts";
import { servesMount } from "./buckets/fuse.ts";
import type { ImageCommand } from "./commands/image-command.ts";
import { isRunning } from "./commands/job.ts";
import { isShell } from "./commands/shell.ts";
import { type LiveProcess, liveProcesses } from "./linux/marks.ts";
import { askToEnd, signalAll } from "./linux/signals.ts";

/** How long processes have to finish their writes before the last save. */
const GRACE_MS = 3000;

/** Says that a call was not begun. The object mends the cause and sends it again. */
export function refusal(reason: Refusal): Response {
  return new Response(reason, { status: 409, headers: { [HEADER.refused]: reason } });
}

/** Lets calls in only while the disk holds the saved files, and a later save will see what the calls do. */
export class Gate {
  /** The object has restored this very process's disk. */
  opened = false;
  /** The last save is under way. */
  frozen = false;
  /** A call that may write was under way at the latest freeze. */
  wasWriting = false;
  #calls = 0;
  #writing = 0;
  #leaving = false;
  readonly #toldToLeave = Promise.withResolvers<void>();

  constructor(readonly imageCommand?: ImageCommand) {}

  open(): void {
    if (this.opened) return;
    this.opened = true;
    this.imageCommand?.start();
  }

  /** The platform has sent SIGTERM. */
  leave(): void {
    this.#leaving = true;
    this.#toldToLeave.resolve();
  }

  get whenLeaving(): Promise<void> {
    return this.#toldToLeave.promise;
  }

  async admit(request: Request, answer: () => Response | Promise<Response>): Promise<Response> {
    if (!this.opened) return refusal("not-restored");
    if (this.frozen) return refusal("stopping");
    const writes = Number(request.method !== "GET");
    this.#calls++;
    this.#writing += writes;
    try {
      const response = await answer();
      // The last save may have passed its files already, so it must not be acknowledged.
      if (!this.frozen || !writes) return response;
      const message = "The sandbox was put to sleep during this call. Check what it did, and call again.";
      return errorResponse(new SandloftError("OPERATION_INTERRUPTED", message));
    } finally {
      this.#calls--;
      this.#writing -= writes;
    }
  }

  report(busy: boolean): { quiet: boolean; leaving: boolean } {
    const idle = (each: LiveProcess): boolean => servesMount(each) || (isShell(each.pid) && !isRunning(each.mark ?? 0));
    return { quiet: !busy && this.#calls === 0 && liveProcesses().every(idle), leaving: this.#leaving };
  }

  /** `first` runs once calls are refused, and before any process is told. */
  async freeze(first?: () => Promise<void>): Promise<void> {
    this.frozen = true;
    this.wasWriting ||= this.#writing > 0;
    await first?.();
    // An interactive shell ignores SIGTERM, and would use up the whole grace.
    signalAll(({ leadsTerminal }) => leadsTerminal, "SIGHUP");
    // A mount has to outlast those that write to it.
    const isUsers = (each: LiveProcess): boolean => !servesMount(each);
    if (await askToEnd(isUsers, GRACE_MS)) return;
    // Twice, for a child that was forked between the listing and the signal.
    for (let pass = 0; pass < 2; pass++) signalAll(isUsers, "SIGSTOP");
  }

  thaw(): void {
    if (this.frozen) signalAll(() => true, "SIGCONT");
    this.frozen = this.wasWriting = false;
  }
}
