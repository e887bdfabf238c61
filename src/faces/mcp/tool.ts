import type { CallToolResult, ToolAnnotations } from "@modelcontextprotocol/server";
import type * as z from "zod";
import { beginsAtHome, resolveFrom } from "../../protocol/paths.ts";
import type { Noticed } from "../../sdk/notices.ts";
import { noticesIn } from "../../sdk/notices.ts";
import type { SandboxApi } from "../../sdk/sandbox.ts";

/** The session of the model's shell. Every tool takes a relative path from its directory. */
export const SHELL = "mcp";

/** One call of a tool. */
export interface Turn {
  api: SandboxApi;
  /** What is added here follows the result. */
  notes: Set<string>;
  /** A command or a cell that is given this ID is killed if the client cancels the call. */
  callId: string;
  /** The client has asked to hear of progress, and so can wait for longer. */
  hearsProgress: boolean;
  /** The ID of the sandbox that is the fork of this name. */
  forkId(name: string): string;
}

export const EFFECTS = {
  reads: { readOnlyHint: true, openWorldHint: false },
  adds: { readOnlyHint: false, destructiveHint: false, idempotentHint: false, openWorldHint: false },
  changes: { readOnlyHint: false, destructiveHint: true, idempotentHint: false, openWorldHint: false },
  sets: { readOnlyHint: false, destructiveHint: true, idempotentHint: true, openWorldHint: false },
  /** A program can do anything, also over the network. */
  runs: { readOnlyHint: false, destructiveHint: true, idempotentHint: false, openWorldHint: true },
} satisfies Record<string, ToolAnnotations>;

export interface Tool<Shape extends z.ZodRawShape = z.ZodRawShape> {
  title: string;
  description: string;
  effect: keyof typeof EFFECTS;
  input: Shape;
  /** The schema of its `structuredContent`. */
  output?: z.ZodRawShape;
  /** It makes or merges forks, which takes the API key, and works on the connection's own sandbox. */
  forForks?: true;
  run(input: z.output<z.ZodObject<Shape>>, turn: Turn): Promise<string | CallToolResult>;
}

/** Only ties `run`'s argument to `input`. */
export function tool<Shape extends z.ZodRawShape>(definition: Tool<Shape>): Tool {
  return definition as unknown as Tool;
}

export function failure(text: string): CallToolResult {
  return { content: [{ type: "text", text }], isError: true };
}

export function structured(text: string, structuredContent: Record<string, unknown>, isError = false): CallToolResult {
  return { content: [{ type: "text", text }], structuredContent, isError };
}

/** Tells the model what a reply carries beside its result. It would otherwise build on edits that are gone. */
export function takeNotice<Reply extends Noticed>(reply: Reply, notes: Set<string>): Reply {
  for (const notice of noticesIn(reply)) notes.add(`[${notice}]`);
  return reply;
}

/** For operations that know no session. */
export async function fromShell({ api }: Turn, paths: string[]): Promise<string[]> {
  const isRelative = (path: string): boolean => !path.startsWith("/") && !beginsAtHome(path);
  if (!paths.some(isRelative)) return paths;
  const directory = (await api.call("stat", { path: ".", session: SHELL })).path;
  return paths.map((path) => (isRelative(path) ? resolveFrom(directory, path) : path));
}
