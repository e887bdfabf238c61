// The file that an export is. docs/store-format.md is its specification.

import { z } from "zod";
import { checkpointRef, timestamp } from "./fields.ts";
import { recipe } from "./recipe.ts";
import { serviceSpecs } from "./services.ts";
import { settings, settingsPatch } from "./settings.ts";
import { hashes } from "./sync.ts";

export const EXPORT_FORMAT = 1;
/** The file begins with this, and frames follow. */
export const EXPORT_MAGIC = "SANDLOFT EXPORT\n";

export const exportHeader = z.object({
  type: z.literal("header"),
  format: z.literal(EXPORT_FORMAT),
  kind: z.enum(["sandbox", "template", "volume"]),
  name: z.string(),
  exportedAt: timestamp,
  settings: settingsPatch.omit({ volumes: true, expiresAt: true, locationHint: true }),
  services: serviceSpecs,
  leftOut: z.array(z.string().max(8192)).max(16),
});
export type ExportHeader = z.infer<typeof exportHeader>;

export const exportMessage = z.discriminatedUnion("type", [
  z.object({ type: z.literal("recipe"), recipe }),
  z.object({
    type: z.literal("version"),
    roots: settings.shape.persist,
    exclude: settings.shape.exclude,
    manifest: hashes,
    data: hashes,
  }),
  /** Of the version before it. */
  z.object({
    type: z.literal("checkpoint"),
    id: z.string().regex(/^cp_\w{1,32}$/),
    name: checkpointRef.optional(),
    kind: z.enum(["manual", "exec", "undo"]),
    note: z.string().max(8192).optional(),
    createdAt: z.iso.datetime(),
  }),
  /** The hash is of the JSON of every message before it. A chunk is checked by its name. */
  z.object({ type: z.literal("end"), sha256: z.string() }),
]);
export type ExportMessage = z.infer<typeof exportMessage>;
