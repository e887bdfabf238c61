import { type CallToolResult, createMcpHandler, McpServer } from "@modelcontextprotocol/server";
import * as z from "zod";
import { claiming } from "../../cloudflare/memory.ts";
import {
  type ErrorCode,
  errorBody,
  errorResponse,
  failedWith,
  ignoring,
  SandloftError,
} from "../../protocol/errors.ts";
import { newSandboxId } from "../../protocol/ids.ts";
import { readJsonBody, validate } from "../../protocol/operation.ts";
import type { Caller } from "../../protocol/tokens.ts";
import { claimsOf } from "../../protocol/tokens.ts";
import { VERSION } from "../../protocol/wire.ts";
import { isVisitor } from "../../sandbox/state/tokens.ts";
import { callerOf } from "../gateway/auth.ts";
import { create, type Env, sandboxApi } from "../gateway/gateway.ts";
import { fileTools } from "./file-tools.ts";
import { historyTools } from "./history-tools.ts";
import { runTools } from "./run-tools.ts";
import { failure, type Tool } from "./tool.ts";

const TOOLS = { ...runTools, ...fileTools, ...historyTools };

const INSTRUCTIONS =
  "A Linux sandbox with Python, Node, Bun, git and compilers. Work in /workspace: it is kept when the sandbox sleeps, and the rest of the disk is not.";

/** Our messages name a cause and a remedy for a programmer. These add the next step for a model. */
const NEXT: Partial<Record<ErrorCode, string>> = {
  FILE_NOT_FOUND: "Use list_files to see what is there. A relative path begins at /workspace.",
  IS_DIRECTORY: "Use list_files on a directory.",
  NOT_DIRECTORY: "Use read_file on a file.",
  CHECKPOINT_NOT_FOUND: "Leave the checkpoint out to use the latest change.",
  CHECKPOINT_EXISTS: "Choose another name.",
  CONTAINER_LOST: "Check the files, and call again.",
  TOO_MANY_RUNNING: "Try again in a moment, or tell the user.",
  BUDGET_EXCEEDED: "Only the user can raise it, so tell them.",
  FORBIDDEN: "Ask the user for a token with more scopes.",
};

async function call(
  tool: Tool,
  input: Record<string, unknown>,
  env: Env,
  id: string,
  caller: Caller,
  signal: AbortSignal,
): Promise<CallToolResult> {
  const notes = new Set<string>();
  const run = (): ReturnType<Tool["run"]> => tool.run(input, sandboxApi(env, id, caller, signal), notes);
  try {
    const result = await run().catch(async (error) => {
      if (!failedWith(error, "SANDBOX_NOT_FOUND") || caller.token) throw error;
      // With one key for them all, calls that come together make one sandbox.
      await create(env, id, { settings: { labels: { via: "mcp" } } }, { key: `mcp ${id}`, body: id });
      return run();
    });
    const asText = (text: string): { type: "text"; text: string } => ({ type: "text", text });
    const whole = typeof result === "string" ? { content: [asText(result)] } : result;
    return { ...whole, content: [...whole.content, ...Array.from(notes, asText)] };
  } catch (error) {
    const { code, message } = errorBody(error);
    return failure([message, NEXT[code], ...notes].filter(Boolean).join("\n"));
  }
}

/** `/mcp`: one sandbox for each connection. It is the token's, or else the one that `?sandbox=` names, made on first use. */
export async function serveMcp(request: Request, env: Env): Promise<Response> {
  try {
    const query = new URL(request.url).searchParams;
    const caller = callerOf(env, request, query.get("token") ?? undefined);
    const named = query.get("sandbox") ?? undefined;
    const id = caller.token
      ? claimsOf(caller.token)?.id
      : (validate(z.object({ sandbox: newSandboxId.optional() }), { sandbox: named }).sandbox ?? "mcp");
    if (!id || (named ?? id) !== id) throw new SandloftError("UNAUTHORIZED", "The token is not one of this sandbox's.");
    if (caller.token) {
      if (isVisitor(claimsOf(caller.token))) throw new SandloftError("FORBIDDEN", "A visitor's token cannot use MCP.");
      // A token that lacks the scope for this has still been found genuine.
      await sandboxApi(env, id, caller).call("info", {}).catch(ignoring("FORBIDDEN"));
    }
    // The library would read the body by itself, without waiting for memory.
    const body = request.body && (await readJsonBody(request));
    return await createMcpHandler(() => {
      const server = new McpServer({ name: "sandloft", version: VERSION }, { instructions: INSTRUCTIONS });
      for (const [name, tool] of Object.entries(TOOLS)) {
        const config = {
          description: tool.description,
          inputSchema: z.strictObject(tool.input),
          annotations: { readOnlyHint: tool.readOnly ?? false },
        };
        server.registerTool(name, config, (input) =>
          claiming(() => call(tool, input, env, id, caller, request.signal)),
        );
      }
      return server;
    }).fetch(new Request(request, { body }));
  } catch (error) {
    return errorResponse(error);
  }
}
