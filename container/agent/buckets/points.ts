import type { MountSpec } from "../../../src/protocol/mounts.ts";

/** Where buckets are mounted. No save or restore goes there. */
export const mountPoints = new Set<string>();

/** One way to show a bucket in a directory. */
export interface Mounted {
  readonly spec: MountSpec;
  /** Sends what has been written and not sent yet. */
  flush(): Promise<void>;
  /** Leaves the directory empty. Unless `force`, it throws where that would lose something. */
  end(force: boolean): Promise<void>;
}
