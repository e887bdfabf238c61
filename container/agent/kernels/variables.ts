// Has a Python kernel write its variables down, and a later one read them.
import { LIMITS } from "../../../src/protocol/limits.ts";
import { MemoryFile } from "../linux/descriptors.ts";
import type { Kernel } from "./kernel.ts";
import type { VariablesOrder } from "./wire.ts";

/** The kernel stops by itself this long before its time is up, and so can still name what it left out. */
const MARGIN_MS = 1000;
const LOAD_MS = 60_000;
const MOST_NAMED = 50;

async function order(
  kernel: Kernel,
  variables: VariablesOrder,
  ms: number,
): Promise<{ lost?: unknown; problem?: string }> {
  let lost: unknown;
  const ending = await kernel.run(
    { variables },
    (message) => {
      if (message.type === "result") lost = message.result.json;
      return undefined;
    },
    AbortSignal.timeout(ms),
  );
  const error = ending.death === undefined ? ending.error : undefined;
  return { lost, problem: ending.death ?? (error && `${error.name}: ${error.message}`) };
}

/** Nothing if they could not be written in time. Names and reasons may take a little more than `bytes`. */
export async function dumpVariables(kernel: Kernel, bytes: number, ms: number): Promise<MemoryFile | undefined> {
  if (ms <= MARGIN_MS) return undefined;
  const file = new MemoryFile();
  const { problem } = await order(kernel, { to: "file", path: file.path, bytes, ms: ms - MARGIN_MS }, ms);
  if (problem === undefined && file.size <= LIMITS.keptVariableBytes) return file;
  file.close();
  return undefined;
}

/** Says what did not come back, if anything. */
export async function loadVariables(kernel: Kernel, file: MemoryFile): Promise<string | undefined> {
  const { lost, problem } = await order(kernel, { to: "kernel", path: file.path }, LOAD_MS).finally(() => file.close());
  if (problem !== undefined) return `The sandbox slept, and its variables could not all be loaded (${problem}).`;
  const names = Object.entries(lost ?? {}).map(([name, reason]) => `${name} (${reason})`);
  const more = names.length > MOST_NAMED ? `, and ${names.length - MOST_NAMED} more` : "";
  if (names.length === 0) return undefined;
  return `The sandbox slept. Its variables were kept, but for: ${names.slice(0, MOST_NAMED).join(", ")}${more}.`;
}
