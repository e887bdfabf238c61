// Reads the start of an export, which may be damaged, cut short, or something else altogether.

import { z } from "zod";
import { encodeText } from "./bytes.ts";
import { messageOf, SandloftError } from "./errors.ts";
import type { ExportHeader } from "./export-file.ts";
import { EXPORT_FORMAT, EXPORT_MAGIC, exportHeader } from "./export-file.ts";
import type { Frame } from "./frames.ts";
import { readFrames } from "./frames.ts";
import { validate } from "./operation.ts";

export function invalidExport(problem: string): SandloftError {
  return new SandloftError("INVALID_EXPORT", `The file ${problem}. Nothing was created.`);
}

export function brokenExport(problem: string): SandloftError {
  return invalidExport(`is damaged or cut short: ${problem.replace(/^The saved version is not valid: |\.$/g, "")}`);
}

async function* afterMagic(source: AsyncIterable<Uint8Array>): AsyncGenerator<Uint8Array> {
  let expected: Uint8Array = encodeText(EXPORT_MAGIC);
  for await (const piece of source) {
    const head = piece.subarray(0, expected.length);
    if (head.some((byte, i) => byte !== expected[i])) break;
    expected = expected.subarray(head.length);
    yield piece.subarray(head.length);
  }
  if (expected.length > 0) throw invalidExport("is not a Sandloft export. If it is compressed, decompress it first");
}

export function checkedPart<S extends z.ZodType>(schema: S, message: unknown): z.output<S> {
  try {
    return validate(schema, message);
  } catch (error) {
    throw brokenExport(messageOf(error));
  }
}

/** Reads as far as the header. `json` is that as it stands in the file, and `frames` are what follows. */
export async function openExport(
  source: AsyncIterable<Uint8Array>,
): Promise<{ header: ExportHeader; json: Uint8Array; frames: AsyncIterable<Frame> }> {
  const frames = readFrames(afterMagic(source), (problem) => brokenExport(`it ${problem}`));
  const { value: first } = await frames.next();
  if (first?.kind !== "message") throw brokenExport("it has no header");
  const { format } = checkedPart(z.object({ format: z.int() }), first.message);
  if (format > EXPORT_FORMAT) throw invalidExport(`is of format ${format}, from a newer Sandloft. Upgrade`);
  return { header: checkedPart(exportHeader, first.message), json: first.json, frames };
}
