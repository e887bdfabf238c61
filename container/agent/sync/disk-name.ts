// Names the disk after the agent that filled it, so that the object can tell a snapshot of that disk from one of a
// container that had restarted on an empty one.
import { accessSync, constants, existsSync, readFileSync, writeFileSync } from "node:fs";

/** Any other directory may be a mount, and so outside a snapshot. */
const FILE = "/.sandloft-disk";

/** Null if the disk has no name. Nothing if it could not have been given one, which then proves nothing. */
export function diskName(): string | null | undefined {
  try {
    accessSync("/", constants.W_OK);
    return existsSync(FILE) ? readFileSync(FILE, "latin1").slice(0, 64) || undefined : null;
  } catch {
    return undefined;
  }
}

export function nameDisk(name: string): void {
  try {
    writeFileSync(FILE, name);
  } catch {
    // The root is not writable, or the disk is full and the file stays empty. `diskName` allows for both.
  }
}
