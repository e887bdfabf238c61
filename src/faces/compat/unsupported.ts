// The parts of 0.x that Sandloft lacks. Each says so, and names the alternative.
import { notSupported } from "./translate.ts";

export const NO_MOUNTS = (): Error =>
  notSupported("bucket mounts", 'Use "volumes" or "persist" for files that last, or createBackup() for R2.');
