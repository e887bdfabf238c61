import * as z from "zod";
import { askPeer } from "../../catalog/peer-calls.ts";
import type { Platform } from "../../contracts/platform.ts";
import { ignoring, interrupted, messageOf, SandloftError } from "../../protocol/errors.ts";
import { toByteString } from "../../protocol/manifest.ts";
import { isWithin } from "../../protocol/paths.ts";
import { misbehaved, parseReply } from "../../protocol/reply.ts";
import type { Attachment } from "../../protocol/settings.ts";
import { within } from "../../protocol/waiting.ts";
import { SavedTree } from "../../store/saved-tree.ts";
import type { Agent } from "../lifecycle/agent.ts";
import type { Disk } from "../lifecycle/disk.ts";
import type { Pulse } from "../lifecycle/pulse.ts";
import type { Runtime } from "../lifecycle/runtime.ts";
import type { Held } from "../lifecycle/turns.ts";
import type { RecordView } from "../state/records.ts";

const LIST_MS = 30_000;

interface Needs {
  records: RecordView;
  runtime: Runtime;
  agent: Agent;
  pulse: Pulse;
  disk: Pick<Disk, "mount" | "unmount">;
}

function same(a: Attachment, b: Attachment): boolean {
  return a.name === b.name && a.path === b.path && !a.readOnly === !b.readOnly;
}

function notEmpty(path: string): SandloftError {
  const message = `${path} is not empty, and a volume would replace what is there. Choose another path.`;
  return new SandloftError("NOT_EMPTY", message);
}

function connectionBroke(cause: unknown): never {
  throw cause instanceof SandloftError ? cause : interrupted(`The connection broke (${messageOf(cause)})`);
}

const listing = z.object({ entries: z.array(z.unknown()) });

/** A sandbox's side of its volumes: the leases, and attaching and detaching. */
export class Attachments {
  /** Volumes whose lease is being taken, and that the record does not list yet. */
  #claiming: Attachment[] = [];

  constructor(
    private readonly needs: Needs,
    private readonly platform: Pick<Platform, "objectId" | "peers" | "clock">,
  ) {}

  /** A volume asks this of its last writer. So a lease needs no release, and no crash can leave one stuck. */
  writes(name: string): boolean {
    const { records } = this.needs;
    const listed = records.live || records.stored?.run.state === "creating" ? records.settings.volumes : [];
    return [...listed, ...this.#claiming].some((volume) => volume.name === name && !volume.readOnly);
  }

  /** Takes the leases, and calls `record` with no `await` after the last, to put the volumes in the settings. */
  async claim(held: Held, volumes: Attachment[], record: () => void): Promise<void> {
    const { peers, objectId, clock } = this.platform;
    this.#claiming = volumes;
    try {
      for (const { name, readOnly } of volumes) {
        const [volume, writer] = [peers.volume(name), { objectId, sandboxId: this.needs.records.id }];
        await askPeer<unknown>(clock, held.signal, () => (readOnly ? volume.head() : volume.claim(writer)));
      }
      record();
    } finally {
      this.#claiming = [];
    }
  }

  /** Those that have not been deleted. */
  async existing(held: Held, volumes: Attachment[]): Promise<Attachment[]> {
    const { peers, clock } = this.platform;
    const heads = await askPeer(clock, held.signal, () =>
      Promise.all(volumes.map(({ name }) => peers.volume(name).head().catch(ignoring("VOLUME_NOT_FOUND")))),
    );
    return volumes.filter((_, i) => heads[i]);
  }

  /** Goes from the present volumes to these. `record` stores the new settings. */
  change(volumes: Attachment[], record: () => void): Promise<void> {
    const { records, runtime, disk } = this.needs;
    return runtime.undisturbed(async (held) => {
      const before = records.settings.volumes;
      const removed = before.filter((old) => !volumes.some((volume) => same(volume, old)));
      const added = volumes.filter((volume) => !before.some((old) => same(volume, old)));
      await runtime.save(held);
      if (records.current.saves.rescue) {
        throw new SandloftError("VALIDATION_FAILED", "volumes: they cannot change until the sandbox has been saved.");
      }
      const running = records.current.run.state === "running";
      for (const { path } of added.filter((volume) => !removed.some((old) => isWithin(volume.path, old.path)))) {
        if (running) await this.#requireEmptyOnDisk(held, path);
        else this.requireEmptyInStore(path);
      }
      let rewritten: Promise<unknown> | undefined;
      await this.claim(held, added, () => {
        record();
        if (!running) return;
        rewritten = runtime.rewrite(held, async (begin) => {
          begin();
          for (const volume of removed) await disk.unmount(held, volume);
          for (const volume of added) await disk.mount(held, volume, "everything");
        });
      });
      await rewritten;
    });
  }

  /** Brings a read-only volume up to its head. */
  refresh(name: string): Promise<{ version: number }> {
    const { records, runtime, disk } = this.needs;
    const { peers, clock } = this.platform;
    return runtime.undisturbed(async (held) => {
      const volume = records.settings.volumes.find((each) => each.name === name);
      if (!volume) throw new SandloftError("VOLUME_NOT_FOUND", `Volume '${name}' is not attached to this sandbox.`);
      if (volume.readOnly && records.current.run.state === "running") {
        return { version: (await disk.mount(held, volume, "differences").catch(connectionBroke)).version };
      }
      return { version: (await askPeer(clock, held.signal, () => peers.volume(name).head())).number };
    });
  }

  requireEmptyInStore(path: string): void {
    const { store } = this.needs.records;
    const { head } = store.versions;
    if (!head) return;
    if (!new SavedTree(store, store.versions.get(head.number)).under(toByteString(path)).next().done)
      throw notEmpty(path);
  }

  async #requireEmptyOnDisk(held: Held, path: string): Promise<void> {
    const { signal, waitFor } = this.needs.pulse.watch(held.signal);
    const error = (): Error => misbehaved(`did not list ${path}`);
    const isEmpty = async (): Promise<boolean> => {
      const response = await this.needs.agent
        .fetch(`/dir?${new URLSearchParams({ path })}`, { method: "GET", signal })
        .catch(connectionBroke);
      // A listing that is too long to read is not that of an empty directory.
      const reply = await parseReply(response, listing).catch(() => undefined);
      return response.status === 404 || reply?.entries.length === 0;
    };
    if (!(await within(this.platform.clock, { ms: LIST_MS, error }, () => waitFor(isEmpty())))) throw notEmpty(path);
  }
}
