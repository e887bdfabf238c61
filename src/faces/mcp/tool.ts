import type { CallToolResult } from "@modelcontextprotocol/server";
import type * as z from "zod";
import { failedWith } from "../../protocol/errors.ts";
import type { Noticed } from "../../sdk/notices.ts";
import { noticesIn } from "../../sdk/notices.ts";
import type { SandboxApi } from "../../sdk/sandbox.ts";

export interface Tool<Shape extends z.ZodRawShape = z.ZodRawShape> {
  description: string;
  input: Shape;
  readOnly?: true;
  /** What it adds to `notes` follows its result. */
  run(input: z.output<z.ZodObject<Shape>>, api: SandboxApi, notes: Set<string>): Promise<string | CallToolResult>;
}

/** Only ties `run`'s argument to `input`. */
export function tool<Shape extends z.ZodRawShape>(definition: Tool<Shape>): Tool {
  return definition as unknown as Tool;
}

export function failure(text: string): CallToolResult {
  return { content: [{ type: "text", text }], isError: true };
}

/** Tells the model what a reply carries beside its result. It would otherwise build on edits that are gone. */
export function takeNotice<Reply extends Noticed>(reply: Reply, notes: Set<string>): Reply {
  for (const notice of noticesIn(reply)) notes.add(`[${notice}]`);
  return reply;
}

/** Takes a checkpoint that `undo` can go back to. A store that is full must not stop the model from making room. */
export async function safetyCheckpoint(api: SandboxApi, notes: Set<string>): Promise<string | undefined> {
  try {
    return takeNotice(await api.call("createCheckpoint", { automatic: true }), notes).id;
  } catch (error) {
    if (!failedWith(error, "QUOTA_EXCEEDED", "SAVE_FAILED", "FORBIDDEN")) throw error;
    notes.add(`[No checkpoint was taken, so undo cannot take this back: ${error.message}]`);
    return undefined;
  }
}
