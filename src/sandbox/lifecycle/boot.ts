import type { StartOptions } from "../../contracts/host.ts";
import type { ContainerSpec, Ending, Origin } from "../../contracts/machine.ts";
import type { Snapshot } from "../../contracts/peers.ts";
import type { SandboxPlatform } from "../../contracts/platform.ts";
import { failedWith, messageOf, SandloftError, unavailable } from "../../protocol/errors.ts";
import { SNAPSHOT_LIFE_MS } from "../../protocol/limits.ts";
import { misbehaved } from "../../protocol/reply.ts";
import { requireImage } from "../../protocol/settings.ts";
import { SYNC_PATH } from "../../protocol/sync.ts";
import { within } from "../../protocol/waiting.ts";
import { SIZE_VARIABLE, SUBREAPER_VARIABLE, TOKEN_HASH_VARIABLE } from "../../protocol/wire.ts";
import type { Events } from "../state/events.ts";
import type { RecordView } from "../state/records.ts";
import type { Agent } from "./agent.ts";
import type { Disk } from "./disk.ts";
import type { Filling } from "./filling.ts";
import { PromiseBroken } from "./filling.ts";
import type { Launched } from "./launch.ts";
import { launch } from "./launch.ts";
import type { Run } from "./run.ts";
import type { Saves } from "./saves.ts";
import type { Setup } from "./setup.ts";
import { diskNameOf } from "./snapshots.ts";
import type { Held } from "./turns.ts";

const FAILURES_AS_PROOF = 3;

const ASK_MS = 10_000;

type SnapshotKind = "rescue" | "system";
type From = Pick<ContainerSpec, "snapshot" | "loader">;

function rescueFailed(cause: unknown): SandloftError {
  const remedy = "Try again, or give those changes up with DELETE /v1/sandboxes/<id>/rescue.";
  return unavailable(
    `The snapshot that holds the sandbox's unsaved changes did not start (${messageOf(cause)}). ${remedy}`,
    "rescue_failed",
  );
}

interface Needs {
  records: RecordView;
  events: Events;
  run: Run;
  agent: Agent;
  disk: Disk;
  saves: Saves;
  setup: Setup;
  filling: Filling;
}

/** Brings up a container for a sandbox that is "starting": from the best snapshot that works, with its files restored. */
export class Boot {
  constructor(
    private readonly needs: Needs,
    private readonly platform: Pick<SandboxPlatform, "machine" | "clock">,
  ) {}

  /** Gives the container's end. */
  async run(held: Held, options: StartOptions): Promise<{ ended: Promise<Ending> }> {
    const { records, run, saves, setup, filling } = this.needs;
    const unusable = new Map<SnapshotKind, string>();
    let launched: Launched | undefined;
    let used: SnapshotKind | undefined;
    let origin: Origin | undefined = this.platform.machine.originOf(records.settings.image);
    for (const kind of ["rescue", "system"] as const) {
      const snapshot = saves.state[kind];
      if (!snapshot || launched) continue;
      const replaced = kind === "system" && snapshot.image !== records.settings.image;
      const outcome = replaced ? '"image" has changed since.' : await this.#launchFrom(held, options, snapshot, kind);
      if (typeof outcome === "string") {
        if (snapshot.template && !replaced) throw new PromiseBroken(snapshot, outcome);
        unusable.set(kind, outcome);
        continue;
      }
      [launched, used, origin] = [outcome, kind, snapshot.origin];
      saves.keepSnapshot({
        [kind]: { ...snapshot, template: undefined, expiresAt: this.platform.clock.now() + SNAPSHOT_LIFE_MS },
      });
    }
    launched ??= await this.#launch(held, options);
    const { rescue } = saves.state;
    const { disk } = launched.status;
    if (used === "rescue" && rescue?.disk !== undefined && disk !== undefined && disk !== rescue.disk) {
      unusable.set("rescue", "The container had restarted on an empty disk before it was taken.");
    } else if (used === "rescue" && rescue?.unconfirmed && (disk === undefined || rescue.disk === undefined)) {
      unusable.set(
        "rescue",
        "Nothing shows that the container had not restarted on an empty disk before it was taken.",
      );
    }
    // Only now that a container has started is it known that the fault was the snapshot's.
    for (const [kind, cause] of unusable) this.#giveUp(kind, cause);
    const began =
      used === "rescue" ? undefined : { snapshot: used && saves.state.system?.id, selection: filling.selection };
    run.amend({ origin, began, run: launched.status.run });
    await filling.load(held, launched.status);
    await setup.apply(held, launched.status);
    return launched;
  }

  /** The container of a start that an eviction cut short, if its agent is still waiting for the rest of its files. */
  async findInterrupted(held: Held): Promise<Launched | undefined> {
    const { run, agent } = this.needs;
    const { machine, clock } = this.platform;
    if (run.start.run === undefined || !machine.running) return undefined;
    const limit = { ms: ASK_MS, error: () => misbehaved("gave no answer"), outer: held.signal };
    const status = await within(clock, limit, (signal) => agent.status(signal)).catch(() =>
      held.signal.throwIfAborted(),
    );
    return status && !status.opened && status.run === run.start.run ? { status, ended: machine.watch() } : undefined;
  }

  async resume(held: Held, launched: Launched): Promise<Launched> {
    await this.needs.filling.load(held, undefined);
    await this.needs.setup.apply(held, launched.status);
    return launched;
  }

  /** Starts a container from a snapshot, and leaves it unopened, so that nothing but an agent runs. */
  async touch(held: Held, options: StartOptions, { id }: Snapshot): Promise<void> {
    await this.#startContainer(held, { ...options, enableInternet: false }, { snapshot: id, loader: false });
  }

  /**
   * Gives the reason in place of a container only on proof that the snapshot cannot serve: the platform says that it is
   * gone, or its time is up. For a system it also counts if it fails again and again while the plain image starts in
   * between. A rescue is the only copy of its changes, so only a caller can decide that of one.
   */
  async #launchFrom(
    held: Held,
    options: StartOptions,
    snapshot: Snapshot,
    of: SnapshotKind,
  ): Promise<Launched | string> {
    const { machine, clock } = this.platform;
    for (let failures = 1; ; failures++) {
      try {
        return await this.#launchCurrent(held, options, snapshot);
      } catch (error) {
        held.signal.throwIfAborted();
        await machine.stop();
        const kind = error instanceof SandloftError ? error.code : machine.kindOf(error);
        if (kind === "snapshot-gone" || snapshot.expiresAt <= clock.now()) return messageOf(error);
        if (kind !== "start-refused" && kind !== "AGENT_MISSING" && kind !== "AGENT_MISBEHAVED") throw error;
        if (of === "rescue") throw rescueFailed(error);
        if (failures === FAILURES_AS_PROOF) return messageOf(error);
      }
      await this.#launch(held, options);
      await machine.stop();
    }
  }

  /** With this release's agent in place of the snapshot's, unless it cannot run there. */
  async #launchCurrent(
    held: Held,
    options: StartOptions,
    { id: snapshot, image, origin }: Snapshot,
  ): Promise<Launched> {
    const { machine } = this.platform;
    if (origin?.agent === machine.originOf(image).agent) return this.#launch(held, options, { snapshot });
    try {
      return await this.#launch(held, options, { snapshot, loader: true });
    } catch (error) {
      held.signal.throwIfAborted();
      const hung = failedWith(error, "CONTAINER_UNAVAILABLE") && error.context?.reason === "agent_timeout";
      if (!hung && !failedWith(error, "AGENT_MISSING", "AGENT_MISBEHAVED")) throw error;
      await machine.stop();
      const launched = await this.#launch(held, options, { snapshot, loader: false });
      this.needs.events.add(
        "old-agent",
        "This release's agent did not run on the snapshot, so the snapshot's own runs. Upgrade the sandbox.",
      );
      return launched;
    }
  }

  #giveUp(kind: SnapshotKind, cause: string): void {
    const { saves, events } = this.needs;
    const loss =
      kind === "rescue" ? "the changes that could not be saved are" : 'what was installed outside "persist" is';
    events.add("snapshot-missing", `The snapshot could not be used, so ${loss} gone: ${cause}`);
    if (kind === "rescue") saves.dropRescue();
    else saves.keepSnapshot({ system: undefined });
  }

  #startContainer(held: Held, options: StartOptions, from: From): Promise<Launched> {
    const { records, run, agent } = this.needs;
    const { token, sealed } = run.start;
    const { image, size, labels } = records.settings;
    requireImage(this.platform.machine.imageNames, image);
    const own = {
      SANDBOX_ID: records.id,
      [SIZE_VARIABLE]: size,
      [TOKEN_HASH_VARIABLE]: diskNameOf(token),
      [SUBREAPER_VARIABLE]: "1",
    };
    const enableInternet = options.enableInternet && !sealed;
    const spec = { ...options, ...from, image, size, labels, enableInternet, env: { ...options.env, ...own } };
    return launch(spec, { ...this.platform, agent, signal: held.signal });
  }

  async #launch(held: Held, options: StartOptions, from: From = {}): Promise<Launched> {
    const { events, run, disk } = this.needs;
    const { clock } = this.platform;
    const launched = await this.#startContainer(held, options, from);
    const { placementId, place, sharesProcessIds } = launched.status;
    // The first answer also waited for a connection, and perhaps for the container.
    const askedAt = clock.now();
    await disk.tell(held, SYNC_PATH.status, {});
    run.countStart(held, { placementId, location: { ...place, roundTripMs: clock.now() - askedAt } });
    if (sharesProcessIds) {
      const remedy = 'Add "containers_pid_namespace" to compatibility_flags in wrangler.toml.';
      events.add("shared-process-ids", `The container can see and signal its host's processes. ${remedy}`);
    }
    return launched;
  }
}
