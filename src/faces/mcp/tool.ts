import type { CallToolResult } from "@modelcontextprotocol/server";
import type * as z from "zod";
import { failedWith } from "../../protocol/errors.ts";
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

/** Tells the model of a loss that a reply carries, since it would otherwise build on edits that are gone. */
export function noteLoss<Reply extends { lostChanges?: boolean }>(reply: Reply, notes: Set<string>): Reply {
  const note =
    "[The container was lost, and the files went back to their last save. Check your latest changes, and make them again.]";
  if (reply.lostChanges) notes.add(note);
  return reply;
}

/** Takes a checkpoint that `undo` can go back to. A store that is full must not stop the model from making room. */
export async function safetyCheckpoint(api: SandboxApi, notes: Set<string>): Promise<string | undefined> {
  try {
    return noteLoss(await api.call("createCheckpoint", { automatic: true }), notes).id;
  } catch (error) {
    if (!failedWith(error, "QUOTA_EXCEEDED", "SAVE_FAILED", "FORBIDDEN")) throw error;
    notes.add(`[No checkpoint was taken, so undo cannot take this back: ${error.message}]`);
    return undefined;
  }
}
