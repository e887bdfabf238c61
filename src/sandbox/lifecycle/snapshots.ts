import type { Snapshot } from "../../contracts/peers.ts";
import type { SandboxPlatform } from "../../contracts/platform.ts";
import { encodeText } from "../../protocol/bytes.ts";
import { hashOf } from "../../protocol/codec.ts";
import { messageOf } from "../../protocol/errors.ts";
import { LIMITS, SNAPSHOT_LIFE_MS } from "../../protocol/limits.ts";
import type { Inspection } from "../../protocol/sync.ts";
import { within } from "../../protocol/waiting.ts";
import { lagOf } from "../../store/catch-up.ts";
import type { Events } from "../state/events.ts";
import { OWN_STORE, stampOf } from "../state/record.ts";
import type { RecordView } from "../state/records.ts";
import type { Disk } from "./disk.ts";
import { nameOfSelection } from "./disk.ts";
import type { Pulse } from "./pulse.ts";
import type { Run } from "./run.ts";
import type { Saves } from "./saves.ts";
import { writableVolumes } from "./saves.ts";
import type { Held } from "./turns.ts";

const RESTART_MS = 2000;
const SNAPSHOT_MS = 10 * 60_000;

interface Needs {
  records: RecordView;
  events: Events;
  run: Run;
  saves: Saves;
  pulse: Pulse;
  disk: Disk;
}

/** Takes platform snapshots. A failure is an event, and never a reason to lose files or keep paying. */
export class Snapshots {
  constructor(
    private readonly needs: Needs,
    private readonly platform: Pick<SandboxPlatform, "machine" | "clock">,
  ) {}

  /** Keeps what was installed, for a fork or a template of a running sandbox. Says whether that worked. */
  async takeSystem(held: Held): Promise<boolean> {
    // While no save is due, no process is running and no call has come.
    const isStill = (): boolean => this.needs.saves.state.dueAt === undefined;
    return this.#takeSystem(held, isStill() ? await this.needs.disk.inspect(held, false) : undefined, isStill);
  }

  /** The same after the last save before a sleep, unless the next start can do as well without a new snapshot. */
  async keepSystem(held: Held, savedAll: boolean): Promise<void> {
    const mayDoWithout = savedAll && this.#isCloseToStart;
    const found = await this.needs.disk.inspect(held, mayDoWithout);
    if (!mayDoWithout || !found?.untouchedOutside) await this.#takeSystem(held, found, () => true);
    else if (this.needs.saves.state.systemBehind) this.needs.saves.keepSnapshot({ systemBehind: undefined });
  }

  /** Keeps a disk that could not be saved. Says whether that worked. */
  async takeRescue(held: Held): Promise<boolean> {
    const { records, run, saves } = this.needs;
    // The agent of release 0.1.0, which has no name for its run, gives its disk none either.
    const disk = run.start.run === undefined ? undefined : diskNameOf(run.start.token);
    let unconfirmed: true | undefined;
    const snapshot = await this.#take(held, () => {
      unconfirmed = true;
    });
    if (!snapshot) return false;
    // A volume may be what cannot be reached. Only this sandbox can move its head, so the next start looks it up.
    const volumes = writableVolumes(records.settings).map(({ name }) => [name, null]);
    const heads = { ...Object.fromEntries(volumes), [OWN_STORE]: stampOf(records.store.versions.head) };
    saves.keepSnapshot({ rescue: { ...snapshot, heads, disk, unconfirmed } });
    return true;
  }

  /** The next start would begin as this one did, and would have little to restore on top. */
  get #isCloseToStart(): boolean {
    const { records, run, saves, disk } = this.needs;
    const { store } = records;
    const [{ began }, { system }] = [run.start, saves.state];
    if (!began || began.snapshot !== system?.id || began.selection !== nameOfSelection(disk.selection)) return false;
    if (system && system.image !== records.settings.image) return false;
    const { manifest = [], data = [] } = store.headVersion ?? {};
    const isSmall = store.chunks.fitIn([...manifest, ...data], LIMITS.resentBytes);
    return isSmall || lagOf(store, system?.holds?.digest) !== undefined;
  }

  async #takeSystem(held: Held, found: Inspection | undefined, isStill: () => boolean): Promise<boolean> {
    const { records, run, saves, disk } = this.needs;
    const { head } = records.store.versions;
    const system = await this.#take(held);
    if (!system) {
      saves.keepSnapshot({ systemBehind: true });
      return false;
    }
    const known = head && found?.plain && isStill();
    const holds = known
      ? { digest: head.digest, skip: disk.selection.skip, disk: diskNameOf(run.start.token) }
      : undefined;
    saves.keepSnapshot({ system: { ...system, holds }, systemBehind: undefined });
    return true;
  }

  async #take({ signal }: Held, onSilence?: () => void): Promise<Snapshot | undefined> {
    const { records, events, run, pulse } = this.needs;
    const { origin } = run.start;
    const { machine, clock } = this.platform;
    const error = (): Error => new Error(`It took over ${SNAPSHOT_MS / 1000} s.`);
    try {
      const id = await within(clock, { ms: SNAPSHOT_MS, error, outer: signal }, () => machine.snapshot());
      // An agent that has just restarted is not listening yet.
      const status = (await pulse.glance()) ?? (await clock.sleep(RESTART_MS).then(() => pulse.glance()));
      if (status?.opened === false) throw new Error("The container restarted, and its disk with it.");
      if (!status) onSilence?.();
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
