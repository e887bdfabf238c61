import type { Clock } from "../../contracts/clock.ts";
import { randomName } from "../../protocol/bytes.ts";
import { SandloftError } from "../../protocol/errors.ts";
import type { Phase, Sections, Start } from "../state/record.ts";
import { shownState, startOf } from "../state/record.ts";
import type { RecordView, Writer } from "../state/records.ts";
import type { Held } from "./turns.ts";

/** The owner of the run state. Nothing outside this folder is given it. */
export class Run {
  constructor(
    private readonly records: RecordView,
    private readonly write: { run: Writer<"run">; starts: Writer<"starts"> },
    private readonly clock: Clock,
  ) {}

  get state(): Phase["state"] | undefined {
    return this.records.stored?.run.state;
  }

  /** It throws if the sandbox has no container, as it has not once a destroy has begun. */
  get start(): Start {
    const start = startOf(this.records.current);
    if (!start) throw new Error(`A sandbox that is ${this.state} has no container.`);
    return start;
  }

  /** Tells one container from the next, across lives of the ID too. */
  get container(): string | undefined {
    return startOf(this.records.stored)?.token;
  }

  /** A destroy is final: once it has begun, only its own last step follows. */
  enter(_held: Held, phase: Phase): void {
    if ((this.state === "destroying" || this.state === "destroyed") && phase.state !== "destroyed") {
      throw destroyedMeanwhile();
    }
    this.#set(phase);
  }

  /** Goes to "starting", for a new container. */
  beginStart(held: Held, start: Omit<Start, "token">): void {
    this.enter(held, { state: "starting", start: { ...start, token: randomName(52) } });
  }

  /** The one change that needs no turn, since it pre-empts whoever has it. */
  beginDestroy(): void {
    if (this.state !== "destroyed") this.#set({ state: "destroying" });
  }

  amend(changes: Partial<Start>): void {
    const run = this.records.stored?.run;
    if (run && "start" in run) this.write.run({ ...run, start: { ...run.start, ...changes } });
  }

  countStart(_held: Held, place: Omit<Sections["starts"], "count">): void {
    this.write.starts({ ...place, count: this.records.current.starts.count + 1 });
  }

  #set(phase: Phase): void {
    const before = this.records.stored?.run;
    const since = before && shownState(before) === shownState(phase) ? before.since : this.clock.now();
    this.write.run({ ...phase, since });
  }
}

export function destroyedMeanwhile(): SandloftError {
  return new SandloftError("OPERATION_INTERRUPTED", "The sandbox was destroyed during this call.");
}
