import type { Snapshot } from "../../contracts/peers.ts";
import type { SandboxPlatform } from "../../contracts/platform.ts";
import { encodeText } from "../../protocol/bytes.ts";
import { hashOf } from "../../protocol/codec.ts";
import { messageOf } from "../../protocol/errors.ts";
import { within } from "../../protocol/waiting.ts";
import type { Events } from "../state/events.ts";
import { OWN_STORE, stampOf } from "../state/record.ts";
import type { RecordView } from "../state/records.ts";
import type { Pulse } from "./pulse.ts";
import type { Run } from "./run.ts";
import type { Saves } from "./saves.ts";
import { writableVolumes } from "./saves.ts";
import type { Held } from "./turns.ts";

export const SNAPSHOT_LIFE_MS = 30 * 86_400_000;
const SNAPSHOT_MS = 10 * 60_000;

interface Needs {
  records: RecordView;
  events: Events;
  run: Run;
  saves: Saves;
  pulse: Pulse;
}

/** Takes platform snapshots. A failure is an event, and never a reason to lose files or keep paying. */
export class Snapshots {
  constructor(
    private readonly needs: Needs,
    private readonly platform: Pick<SandboxPlatform, "machine" | "clock">,
  ) {}

  /** Keeps what was installed, for `keepSystem`. Says whether that worked. */
  async takeSystem(held: Held): Promise<boolean> {
    const system = await this.#take(held);
    if (system) this.needs.saves.keepSnapshot({ system });
    return system !== undefined;
  }

  /** Keeps a disk that could not be saved. Says whether that worked. */
  async takeRescue(held: Held): Promise<boolean> {
    const { records, run, saves } = this.needs;
    const disk = diskNameOf(run.start.token);
    const snapshot = await this.#take(held);
    if (!snapshot) return false;
    // A volume may be what cannot be reached. Only this sandbox can move its head, so the next start looks it up.
    const volumes = writableVolumes(records.settings).map(({ name }) => [name, null]);
    const heads = { ...Object.fromEntries(volumes), [OWN_STORE]: stampOf(records.store.versions.head) };
    saves.keepSnapshot({ rescue: { ...snapshot, heads, disk } });
    return true;
  }

  async #take({ signal }: Held): Promise<Snapshot | undefined> {
    const { records, events, run, pulse } = this.needs;
    const { origin } = run.start;
    const { machine, clock } = this.platform;
    const error = (): Error => new Error(`It took over ${SNAPSHOT_MS / 1000} s.`);
    try {
      const id = await within(clock, { ms: SNAPSHOT_MS, error, outer: signal }, () => machine.snapshot());
      if ((await pulse.glance())?.opened === false) throw new Error("The container restarted, and its disk with it.");
      const takenAt = clock.now();
      return { id, image: records.settings.image, origin, takenAt, expiresAt: takenAt + SNAPSHOT_LIFE_MS };
    } catch (failure) {
      signal.throwIfAborted();
      events.add("snapshot-failed", `The platform took no snapshot: ${messageOf(failure)}`);
      return undefined;
    }
  }
}

/** What the agent that is started with `token` knows of it, and writes on its disk once the files are in. */
export function diskNameOf(token: string): string {
  return hashOf(encodeText(token));
}
