// The file that an export is. docs/store-format.md is its specification.

import { z } from "zod";
import { SandloftError } from "./errors.ts";
import { checkpointRef, flag, numeric, timestamp } from "./fields.ts";
import { recipe } from "./recipe.ts";
import { serviceSpecs } from "./services.ts";
import { settings, settingsPatch } from "./settings.ts";
import { hashes } from "./sync.ts";

export const EXPORT_TYPE = "application/vnd.sandloft.export";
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
    createdAt: z.iso.datetime(),
  }),
  /** The hash is of the JSON of every message before it. A chunk is checked by its name. */
  z.object({ type: z.literal("end"), sha256: z.string() }),
]);
export type ExportMessage = z.infer<typeof exportMessage>;

/** For a reader that only passes the file on. A reply that broke off can look like one that has ended. */
export async function* wholeExport(pieces: AsyncIterable<Uint8Array>): AsyncGenerator<Uint8Array> {
  let tail = "";
  for await (const piece of pieces) {
    tail = (tail + String.fromCharCode(...piece.subarray(-100))).slice(-100);
    yield piece;
  }
  if (/\{"type":"end","sha256":"[0-9a-f]{64}"\}$/.test(tail)) return;
  const message =
    "The export broke off before its end. Try again. If it does so again, `verify` names what is damaged.";
  throw new SandloftError("OPERATION_INTERRUPTED", message);
}

/** A deployed Worker takes 100 MB in one request, so a larger file comes in parts. */
export const importPart = z.strictObject({
  upload: z
    .string()
    .regex(/^[a-z0-9]{8,32}$/, "must be 8-32 lowercase letters or digits")
    .optional()
    .describe("For a file that comes in parts: a name of your choice, the same in each."),
  offset: numeric(z.int().min(0)).optional().describe("Where in the file this part begins. A part may be sent again."),
  more: flag.optional().describe("Another part follows, within two minutes. The reply is then 204."),
});
export type ImportPart = z.infer<typeof importPart>;

export const leftOutOfImport = z.array(z.string()).describe("What the source had, and the file does not.");
