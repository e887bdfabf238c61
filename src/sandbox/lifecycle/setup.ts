import type { Host } from "../../contracts/host.ts";
import type { EgressRules } from "../../contracts/machine.ts";
import type { SandboxPlatform } from "../../contracts/platform.ts";
import { specOf } from "../../egress/mounts.ts";
import { placeholderOf, secretsOf } from "../../egress/secrets.ts";
import { encodeText } from "../../protocol/bytes.ts";
import { hashOf } from "../../protocol/codec.ts";
import { ignoring } from "../../protocol/errors.ts";
import type { Env } from "../../protocol/fields.ts";
import type { Mount } from "../../protocol/mounts.ts";
import type { ServiceSpec } from "../../protocol/services.ts";
import { settingsWith } from "../../protocol/setting-effects.ts";
import type { AgentStatus, OpenRequest } from "../../protocol/sync.ts";
import { opened, SYNC_PATH } from "../../protocol/sync.ts";
import { unlessAborted } from "../../protocol/waiting.ts";
import type { Collection } from "../state/collection.ts";
import type { Events } from "../state/events.ts";
import { startOf } from "../state/record.ts";
import type { RecordView } from "../state/records.ts";
import type { Disk } from "./disk.ts";
import type { Run } from "./run.ts";
import type { Held } from "./turns.ts";

interface Needs {
  records: RecordView;
  services: Collection<ServiceSpec>;
  events: Events;
  run: Run;
  disk: Disk;
  host: Pick<Host, "routing" | "facets">;
}

/**
 * What a container has to be told: variables, directories, services, mounts and network rules. Whether it is up to date is
 * worked out from a digest, so no change has to announce itself, not even one that a deploy made to the class.
 */
export class Setup {
  #known: { from: unknown[]; digest: string } | undefined;

  constructor(
    private readonly needs: Needs,
    private readonly platform: Pick<SandboxPlatform, "machine" | "config">,
  ) {}

  /** The container has to start with the internet off. */
  get sealed(): boolean {
    return this.needs.records.settings.network !== "open";
  }

  /** There is a container, and it has not been given the present setup. */
  get pending(): boolean {
    const start = startOf(this.needs.records.live);
    return start !== undefined && start.setup !== this.#digest;
  }

  get rules(): EgressRules | undefined {
    const { records, host } = this.needs;
    const { network } = records.settings;
    const internet = startOf(records.current)?.internet ?? true;
    const policy = network === "open" ? undefined : network === "none" ? { allow: [] } : network;
    const own = host.routing();
    // With the internet off, "none" holds without a proxy, which only adds a clearer refusal.
    const explained = network === "none" && this.platform.machine.hasProxy;
    if (typeof network !== "object" && !own && !explained) return undefined;
    const routing = own && { ...own, enableInternet: internet || policy?.allow !== undefined };
    const unlisted = routing || internet ? undefined : [];
    return { policy: policy && { ...policy, allow: policy.allow ?? unlisted }, routing };
  }

  /** With `restored`, the status of the agent that has just been given the files, this also lets calls in. */
  async apply(held: Held, restored?: AgentStatus): Promise<void> {
    const { records, services, run, disk } = this.needs;
    const { persist, volumes, network, mounts } = records.settings;
    const { proxied, internet, mounted } = run.start;
    const digest = this.#digest;
    // An interception cannot be taken off, so one that has no rules left passes what the start itself would.
    const rules = this.rules ?? (proxied && !this.sealed && { policy: internet ? undefined : { allow: [] } });
    const placeholders = Object.entries(secretsOf(network)).flatMap(([name, { always }]) =>
      always ? [] : [[name, placeholderOf(name)]],
    );
    const request: OpenRequest = {
      first: restored !== undefined,
      run: restored?.run,
      noteOpening: restored && (records.settings.keepSystem || run.start.unread),
      env: this.#env,
      roots: [...persist, ...volumes.map(({ path }) => path)],
      services: services.values().flatMap(({ access: _, ...spec }) => (spec.stopped ? [] : spec)),
      egress: rules ? { placeholders: Object.fromEntries(placeholders) } : undefined,
      mounts: mounts.map(specOf),
    };
    // If this is cut short, the container has neither the old setup nor the new.
    const served = mounts.length > 0 || mounted ? { mounts } : undefined;
    run.amend({ setup: undefined, proxied: rules ? true : proxied, mounted: served && true });
    if (rules || served)
      await unlessAborted(
        this.platform.machine.intercept({ ...(rules || { mountsOnly: true }), ...served }),
        held.signal,
      );
    const reply = await disk.tell(held, SYNC_PATH.open, request);
    run.amend({ setup: digest, mountErrors: this.#noteMountErrors(reply) });
  }

  /** Has the container unmount all but these, while it can still reach their buckets to send what is left. */
  async release(held: Held, keep: Mount[]): Promise<void> {
    const { run, disk } = this.needs;
    if (run.state !== "running" || !run.start.mounted) return;
    run.amend({ setup: undefined });
    await disk
      .tell(held, SYNC_PATH.unmount, { keep: keep.map((each) => specOf(each).name) })
      .catch(ignoring("ROUTE_NOT_FOUND"));
  }

  #noteMountErrors(reply: unknown): Record<string, string> | undefined {
    const { records, events, run } = this.needs;
    const told = opened.safeParse(reply).data?.mountErrors;
    const failed = records.settings.mounts.flatMap(({ path }) => {
      const error = told
        ? told[path]
        : "The container still runs an earlier release's agent. Put the sandbox to sleep once.";
      if (error && error !== run.start.mountErrors?.[path]) events.add("mount-failed", `${path}: ${error}`);
      return error ? [[path, error]] : [];
    });
    return failed.length > 0 ? Object.fromEntries(failed) : undefined;
  }

  get #env(): Env {
    const { records, host } = this.needs;
    const { face, id } = records.current;
    const domain = this.platform.config.previewHostname?.replace(/:\d+$/, "").toLowerCase();
    // Vite refuses any host but localhost unless it is told of it.
    const forVite = domain && domain !== "localhost" && { __VITE_ADDITIONAL_SERVER_ALLOWED_HOSTS: `.${domain}` };
    return { ...forVite, ...(face && host.facets[face.name]?.env(face.facts, id)), ...records.settings.env };
  }

  /** Every call asks, so it is worked out again only when one of its sources has been replaced. */
  get #digest(): string {
    const { records, services } = this.needs;
    const { settings, store, current } = records;
    const from = [settings, store, services.revision, current.host, current.face, startOf(current)?.internet];
    if (!this.#known || from.some((source, i) => source !== this.#known?.from[i])) {
      const all = [settingsWith("reachesAgent", settings), this.#env, services.values(), this.rules];
      this.#known = { from, digest: hashOf(encodeText(JSON.stringify(all))) };
    }
    return this.#known.digest;
  }
}
