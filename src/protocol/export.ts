// How an export travels. export-file.ts has what is in it.

import { z } from "zod";
import { SandloftError } from "./errors.ts";
import { flag, numeric } from "./fields.ts";

export const EXPORT_TYPE = "application/vnd.sandloft.export";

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
