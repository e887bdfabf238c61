import type { Mount } from "../protocol/mounts.ts";
import type { Policy } from "../protocol/network.ts";
import type { Settings } from "../protocol/settings.ts";

export interface ContainerSpec extends Pick<Settings, "image" | "size" | "labels"> {
  enableInternet: boolean;
  entrypoint?: string[];
  env: Record<string, string>;
  /** Begin from this snapshot's disk, in place of the image. */
  snapshot?: string;
  /** Run the loader in place of the agent that is on the disk. It answers with `wantsProgram`. False undoes an earlier true. */
  loader?: boolean;
}

/** What a disk descends from. Each part differs once a deploy has changed it. */
export interface Origin {
  agent: string;
  image: string;
}

export interface Ending {
  /** Absent if the container never ran, or the platform took it away. */
  exitCode: number | undefined;
  error?: unknown;
}

export interface AgentRequest {
  method: string;
  headers?: Record<string, string>;
  body?: BodyInit | null;
  signal?: AbortSignal;
  /** Leave the reply's body encoded as its server sent it. */
  verbatim?: boolean;
}

/** What a failure of the platform proves. "unknown" proves nothing, and is taken to be passing. */
export type FailureKind =
  /** The request never left: nothing listens, or there is no container. */
  | "unsent"
  /** A connection that was kept for reuse had closed. The request may have begun. */
  | "broken-connection"
  /** The platform has no container to give now, or has had a fault of its own. */
  | "no-capacity"
  /** The snapshot does not exist, and never will again. */
  | "snapshot-gone"
  /** It did not start, and no reason is given. Under `wrangler dev`, that is all there is of a missing snapshot. */
  | "start-refused"
  | "unknown";

export interface HandlerChoice {
  method: string;
  params?: unknown;
}

/** A class's outbound handlers and host lists. Only the proxy reads them. */
export interface Routing {
  className: string;
  enableInternet: boolean;
  allowedHosts?: string[];
  deniedHosts?: string[];
  outboundHandlerOverride?: HandlerChoice;
  outboundByHostOverrides?: Record<string, HandlerChoice>;
  /** The handlers are static fields, which only an instance of the class can find. */
  inObject?: boolean;
}

/** Fixed by the object, where nothing in the container can reach them. */
export interface EgressRules {
  policy?: Policy;
  routing?: Routing;
  /** What `MOUNT_HOST` serves, whatever the policy. */
  mounts?: Mount[];
  /** No other host goes through the proxy. */
  mountsOnly?: true;
}

/**
 * One sandbox's container. It outlives the object's instance, and can end at any moment with no word to the object.
 * It can also restart by itself, on the disk that it began with, while `running` stays true.
 */
export interface Machine {
  readonly running: boolean;
  /** Empty where the deployment fixes the image and the size. It then takes no snapshots either. */
  readonly imageNames: string[];
  /** This release's agent as JavaScript, for the loader. */
  readonly program: string;
  /** What a start from this image would run now. */
  originOf(image: Settings["image"]): Origin;
  /** Throws NOT_SUPPORTED, with the remedy, if the deployment has no proxy to enforce rules. */
  requireProxy(): void;
  readonly hasProxy: boolean;

  /** Resolves once the start is asked for, long before the agent listens. Most failures come through `watch`. */
  start(spec: ContainerSpec, signal: AbortSignal): Promise<void>;
  /** The container's end. It never rejects. Call it after a start, and in each instance that finds one running. */
  watch(): Promise<Ending>;
  /** Kills every process, and resolves once they are dead. It may be repeated. It rejects if that takes too long. */
  stop(): Promise<void>;
  /** Lets the agent go on if something has stopped it with a signal. It never throws. */
  resume(): void;
  /** True only on proof that the image has no agent. */
  lacksAgent(): Promise<boolean>;

  /** HTTP to the agent, which may answer anything, or never. It rejects if the wire fails. */
  fetch(path: string, request: AgentRequest): Promise<Response>;
  /** Sends the container's HTTP and HTTPS through the proxy, under these rules in place of any before, until it ends. */
  intercept(rules: EgressRules): Promise<void>;
  /** Keeps the whole disk, without memory, for 30 days from its last use. Gives the snapshot's ID. */
  snapshot(): Promise<string>;
  kindOf(failure: unknown): FailureKind;
}
