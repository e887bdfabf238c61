// What becomes of a sandbox's snapshots between its runs: they are renewed, or given up at a caller's word.

import type { Host } from "../../contracts/host.ts";
import type { Machine } from "../../contracts/machine.ts";
import type { Snapshot } from "../../contracts/peers.ts";
import type { SandboxPlatform } from "../../contracts/platform.ts";
import { messageOf, SandloftError } from "../../protocol/errors.ts";
import { SNAPSHOT_LIFE_MS } from "../../protocol/limits.ts";
import type { Settings } from "../../protocol/settings.ts";
import { earliest, iso } from "../../protocol/time.ts";
import type { Meter } from "../accounting/meter.ts";
import type { Reporter } from "../accounting/reporter.ts";
import type { Activity } from "../state/activity.ts";
import { deadlinesOf } from "../state/deadlines.ts";
import type { Events } from "../state/events.ts";
import type { SandboxRecord } from "../state/record.ts";
import type { RecordView } from "../state/records.ts";
import type { Boot } from "./boot.ts";
import type { Lifecycle } from "./lifecycle.ts";
import type { Run } from "./run.ts";
import type { Saves } from "./saves.ts";
import type { Shutdown } from "./shutdown.ts";
import type { Held } from "./turns.ts";

/** Time for many tries, and for a person to raise a budget that stands in the way. */
const RENEW_BEFORE_MS = 5 * 86_400_000;
const RETRY_MS = 6 * 3_600_000;
const KINDS = ["rescue", "system"] as const;

interface Needs {
  records: RecordView;
  events: Events;
  activity: Activity;
  meter: Meter;
  reporter: Reporter;
  run: Run;
  saves: Saves;
  boot: Boot;
  shutdown: Shutdown;
  lifecycle: Lifecycle;
  host: Pick<Host, "startOptions">;
}

/** Whether the container, or the system that the next one begins from, is of an earlier deploy. */
export function isImageOutdated({ run, saves }: SandboxRecord, image: Settings["image"], machine: Machine): boolean {
  const disk = "start" in run && run.state !== "starting" ? run.start : (saves.rescue ?? saves.system);
  const present = machine.originOf(image);
  return disk !== undefined && (disk.origin?.agent !== present.agent || disk.origin.image !== present.image);
}

export class Upkeep {
  constructor(
    private readonly needs: Needs,
    private readonly platform: Pick<SandboxPlatform, "machine" | "clock">,
  ) {}

  /** When a sleeper is next to start from a snapshot, which gives that another 30 days. */
  get renewAt(): number | undefined {
    const first = earliest(...this.#wanted.map(([, { expiresAt }]) => expiresAt - RENEW_BEFORE_MS));
    return first && Math.max(first, this.needs.saves.state.renewNotBefore ?? 0);
  }

  /** It is no activity, and runs nothing of the user's. A failure gives nothing up: the next wake finds out more. */
  renew(): Promise<void> {
    const { events, saves, lifecycle } = this.needs;
    const { clock } = this.platform;
    return lifecycle.exclusively(async (held) => {
      if ((this.renewAt ?? Number.POSITIVE_INFINITY) > clock.now()) return;
      saves.keepSnapshot({ renewNotBefore: clock.now() + RETRY_MS });
      for (const [kind, snapshot] of this.#wanted) {
        try {
          await this.#startFrom(held, snapshot);
        } catch (error) {
          held.signal.throwIfAborted();
          events.add(
            "snapshot-failed",
            `The snapshot was not renewed, and ends at ${iso(snapshot.expiresAt)}: ${messageOf(error)}`,
          );
          continue;
        }
        const expiresAt = clock.now() + SNAPSHOT_LIFE_MS;
        // A change of settings may have dropped it meanwhile.
        if (saves.state[kind]?.id === snapshot.id) saves.keepSnapshot({ [kind]: { ...snapshot, expiresAt } });
        events.add("snapshot-renewed", `The snapshot now lasts until ${iso(expiresAt)}.`);
      }
    });
  }

  /** Saves, stops and drops the system, so that the next start is from the present image. Says whether it was running. */
  async leaveOldImage(): Promise<boolean> {
    const { records, events, run, saves, shutdown, lifecycle } = this.needs;
    const request = { by: "caller", reason: "It was asked to move to the present image." } as const;
    return shutdown.hurried(request, () =>
      lifecycle.exclusively(async (held) => {
        if (!isImageOutdated(records.current, records.settings.image, this.platform.machine)) return false;
        const wasRunning = run.state === "running";
        await shutdown.sleep(held, request);
        if (saves.state.rescue) {
          throw new SandloftError(
            "SAVE_FAILED",
            "Its latest changes are only in a snapshot of the old image. Wake it and save first.",
          );
        }
        const hadSystem = saves.state.system !== undefined;
        saves.keepSnapshot({ system: undefined });
        events.add(
          "upgraded",
          `It starts from the present image${hadSystem ? ', without what was installed outside "persist"' : ""}.`,
        );
        return wasRunning;
      }),
    );
  }

  discardRescue(): Promise<void> {
    const { events, run, saves, lifecycle } = this.needs;
    return lifecycle.exclusively(async () => {
      if (!saves.state.rescue) return;
      if (run.state !== "asleep")
        throw new SandloftError("VALIDATION_FAILED", "The sandbox is running, and has those changes. Save it.");
      events.add("snapshot-missing", "The changes that could not be saved were given up, as was asked.");
      saves.dropRescue();
    });
  }

  /** A sleeper's snapshots that have not ended, and that it will outlive. */
  get #wanted(): [(typeof KINDS)[number], Snapshot][] {
    const { records, activity, saves } = this.needs;
    if (records.live?.run.state !== "asleep") return [];
    const { destroyAt = Number.POSITIVE_INFINITY } = deadlinesOf(records.live, records.settings, activity.lastActiveAt);
    return KINDS.flatMap((kind) => {
      const snapshot = saves.state[kind];
      return snapshot && snapshot.expiresAt > this.platform.clock.now() && snapshot.expiresAt < destroyAt
        ? [[kind, snapshot]]
        : [];
    });
  }

  async #startFrom(held: Held, snapshot: Snapshot): Promise<void> {
    const { records, meter, reporter, run, boot, host } = this.needs;
    const { machine, clock } = this.platform;
    if (meter.refusal) throw meter.refusal;
    const [asleep, options] = [records.current.run, host.startOptions()];
    await reporter.acquire(() => run.beginStart(held, { at: clock.now(), sealed: true, internet: false }));
    try {
      await boot.touch(held, options, snapshot);
    } finally {
      await machine.stop();
      run.enter(held, asleep);
    }
  }
}
