import type { Version } from "../protocol/manifest.ts";

/** Every volume calls its one directory this, wherever a sandbox attaches it. */
export const EMPTY_VOLUME: Version = { roots: ["/volume"], exclude: [], manifest: [], data: [] };
