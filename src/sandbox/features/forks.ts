import { discard, filesOf } from "../../catalog/copy.ts";
import type { FaceSlot } from "../../contracts/host.ts";
import type { Copy, Peers } from "../../contracts/peers.ts";
import type { SandboxInfo } from "../../protocol/control.ts";
import { SandloftError } from "../../protocol/errors.ts";
import type { historyOperations, WithLoss } from "../../protocol/history.ts";
import { LIMITS } from "../../protocol/limits.ts";
import type { Input } from "../../protocol/operation.ts";
import type { ServiceSpec } from "../../protocol/services.ts";
import { settingsWith } from "../../protocol/setting-effects.ts";
import { generatedId } from "../../protocol/tenancy.ts";
import type { Runtime } from "../lifecycle/runtime.ts";
import type { Snapshots } from "../lifecycle/snapshots.ts";
import type { Held } from "../lifecycle/turns.ts";
import type { Collection } from "../state/collection.ts";
import { lifeOf } from "../state/record.ts";
import type { RecordView } from "../state/records.ts";
import { notFound } from "../state/records.ts";
import type { Call } from "./call.ts";
import type { History } from "./history.ts";

interface Needs {
  records: RecordView;
  runtime: Runtime;
  snapshots: Pick<Snapshots, "takeSystem">;
  history: History;
  services: Collection<ServiceSpec>;
}

/** Copies of a sandbox, for forks and templates. */
export class Forks {
  constructor(
    private readonly needs: Needs,
    private readonly peers: Peers,
  ) {}

  /** The files of a checkpoint or of the present, with the system as it is now. */
  async copy(checkpoint: string | undefined, call: Call, copyBytes: number): Promise<Copy> {
    const { records, runtime, snapshots, history, services } = this.needs;
    const copyOf = async (version: () => number, held: Held): Promise<() => Promise<Copy>> => {
      const wantsSystem = records.settings.keepSystem && records.current.run.state === "running";
      if (wantsSystem && !(await snapshots.takeSystem(held))) {
        throw new SandloftError("SAVE_FAILED", "The platform took no snapshot of the system. The events say why.");
      }
      const { settings, saves } = records.current;
      const rest = { settings, system: saves.system, systemBehind: saves.systemBehind, services: services.values() };
      // It may have to wait for the bucket, which the sandbox's lock does not.
      const files = filesOf(records.store, version(), copyBytes);
      files.catch(() => {});
      return async () => ({ ...rest, files: await files });
    };
    if (!records.live) throw notFound(records.id);
    if (checkpoint === undefined)
      return (await history.afterSave(call, ({ version }, held) => copyOf(() => version, held)))();
    const named = (): number => records.store.checkpoints.find(checkpoint).version;
    named();
    return (await runtime.exclusively((held) => copyOf(named, held)))();
  }

  async fork(
    {
      id = generatedId(this.needs.records.current.tenant),
      checkpoint,
      ...overrides
    }: Input<typeof historyOperations.fork>,
    call: Call,
    face?: FaceSlot,
  ): Promise<WithLoss<SandboxInfo>> {
    const { records, history } = this.needs;
    const { host } = records.current;
    const forkOf = lifeOf(records.current);
    const copy = await this.copy(checkpoint, call, LIMITS.forkCopyBytes);
    const { lostChanges } = history;
    const settings = settingsWith("inForks", copy.settings);
    // A volume has one writer, and that is the source.
    if (settings.volumes) settings.volumes = settings.volumes.map((volume) => ({ ...volume, readOnly: true }));
    const fork = this.peers.sandbox(id, overrides.locationHint ?? settings.locationHint);
    try {
      return {
        ...(await fork.createAsleep({
          settings: overrides,
          face,
          host,
          forkOf,
          by: call.caller,
          services: [],
          copy: { ...copy, settings },
        })),
        lostChanges,
      };
    } catch (error) {
      await discard(copy);
      throw error;
    }
  }
}
