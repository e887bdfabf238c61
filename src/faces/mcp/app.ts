import { type CallToolResult, createMcpHandler, McpServer } from "@modelcontextprotocol/server";
import * as z from "zod";
import { claiming } from "../../cloudflare/memory.ts";

import { encodeText } from "../../protocol/bytes.ts";
import { hashOf } from "../../protocol/codec.ts";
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

import { claimsOf } from "../../protocol/tokens.ts";
import { VERSION } from "../../protocol/wire.ts";
import { isVisitor } from "../../sandbox/state/tokens.ts";
import { gatewayOf } from "../gateway/auth.ts";
import type { Env, Gateway } from "../gateway/gateway.ts";
import { backgroundTools } from "./background-tools.ts";
import { callIdOf, shortMessageIn, withProgress, withSession } from "./calls.ts";
import { fileTools } from "./file-tools.ts";
import { forkName, historyTools, SOURCE_LABEL } from "./history-tools.ts";
import { approvedFor, challenged } from "./oauth.ts";
import { runTools } from "./run-tools.ts";
import { EFFECTS, failure, type Tool, type Turn } from "./tool.ts";

const TOOLS = { ...runTools, ...backgroundTools, ...fileTools, ...historyTools };

const MOST_FORKS = 50;

const INSTRUCTIONS =
  "A Linux sandbox with Python, Node, Bun, git and compilers. Work in /workspace: it is kept when the sandbox sleeps, and the rest of the disk is not.";

/** Our messages name a cause and a remedy for a programmer. These add the next step for a model. */
const NEXT: Partial<Record<ErrorCode, string>> = {
  FILE_NOT_FOUND: "Use list_files to see what is there. A relative path begins at the shell's directory.",
  IS_DIRECTORY: "Use list_files on a directory.",
  NOT_DIRECTORY: "Use read_file on a file.",
  CHECKPOINT_NOT_FOUND: "Use list_checkpoints, or leave the checkpoint out to use the latest change.",
  SANDBOX_EXISTS: "Give the fork another name.",
  SANDBOX_NOT_FOUND: "If this is a fork, make it with the fork tool.",
  MERGE_CONFLICT:
    'Compare each path on both sides, with diff and checkpoint "base" in the fork. Edit either side until they agree there.',
  CHECKPOINT_EXISTS: "Choose another name.",
  CONTAINER_LOST: "Check the files, and call again.",
  TOO_MANY_RUNNING: "Try again in a moment, or tell the user.",
  BUDGET_EXCEEDED: "Only the user can raise it, so tell them.",
  FORBIDDEN: "Ask the user for a key or a token with more scopes.",
};

/** One connection's sandbox, and who asks. */
interface Connection {
  gateway: Gateway;
  id: string;
  mayFork: boolean;
  request: Request;
}

/** A model names a fork, and never a sandbox, so it reaches no other than those of its connection. */
function forkIdOf(id: string, name: string): string {
  const source = id.length > 36 ? `${id.slice(0, 27)}-${hashOf(encodeText(id)).slice(0, 8)}` : id;
  return `${source}-fork-${name}`;
}

async function call(
  tool: Tool,
  given: Record<string, unknown>,
  { gateway, id, request }: Connection,
  manner: Pick<Turn, "callId" | "hearsProgress">,
): Promise<CallToolResult> {
  // A tool for forks names the one that it is about, and works in the main sandbox.
  const { fork, ...input } = tool.forForks ? { fork: undefined } : given;
  const notes = new Set<string>();
  const forkId = (name: string): string => forkIdOf(id, name);
  const api = gateway.api(typeof fork === "string" ? forkId(fork) : id, request.signal);
  const run = (): ReturnType<Tool["run"]> => tool.run(tool.forForks ? given : input, { ...manner, api, notes, forkId });
  try {
    const result = await run().catch(async (error) => {
      const isOwn = failedWith(error, "SANDBOX_NOT_FOUND") && error.message.includes(`'${id}'`);
      if (!isOwn || gateway.caller.token) throw error;
      // With one key for them all, calls that come together make one sandbox.
      await gateway.create(id, { settings: { labels: { via: "mcp" } } }, { key: `mcp ${id}`, body: id });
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

function serverFor(connection: Connection): McpServer {
  const server = new McpServer({ name: "sandloft", version: VERSION }, { instructions: INSTRUCTIONS });
  const { mayFork } = connection;
  for (const [name, tool] of Object.entries(TOOLS)) {
    if (tool.forForks && !mayFork) continue;
    const { title, description, effect, input, output } = tool;
    const where = mayFork && !tool.forForks && { fork: forkName.optional().describe("Work in this fork.") };
    const config = {
      title,
      description,
      inputSchema: z.strictObject({ ...input, ...where }),
      outputSchema: output && z.object(output),
      annotations: { title, ...EFFECTS[effect] },
    };
    server.registerTool(name, config, (given, context) => {
      const callId = callIdOf(connection.request, context.mcpReq.id);
      return withProgress(context, (hearsProgress) =>
        claiming(() => call(tool, given, connection, { callId, hearsProgress })),
      );
    });
  }
  return server;
}

/** Kills what a request is running. It does not say in which fork, so each that is running hears of it. */
async function cancel({ gateway, id, mayFork, request }: Connection, requestId: string | number): Promise<void> {
  const query = { states: ["running" as const], labels: [[SOURCE_LABEL, id] as [string, string]], limit: MOST_FORKS };
  const forks = mayFork && gateway.env.Registry ? await gateway.list(query) : undefined;
  const each = async (sandbox: string): Promise<void> => {
    const api = gateway.api(sandbox);
    const { state } = (await api.call("info", {}).catch(ignoring("FORBIDDEN"))) ?? {};
    if (state !== "asleep") await api.call("cancelExec", { id: callIdOf(request, requestId) });
  };
  await Promise.allSettled([id, ...(forks?.sandboxes.map((fork) => fork.id) ?? [])].map(each));
}

/** `/mcp`: one sandbox for each connection. It is the token's or the approved one, or else the one that `?sandbox=` names, made on first use. */
export async function serveMcp(request: Request, env: Env): Promise<Response> {
  try {
    const query = new URL(request.url).searchParams;
    const approved = await approvedFor(env, request);
    const gateway = approved?.gateway ?? (await gatewayOf(env, request, query.get("token") ?? undefined));
    const { caller } = gateway;
    const named = query.get("sandbox") ?? undefined;
    const id = caller.token
      ? claimsOf(caller.token)?.id
      : (approved?.sandbox ??
        validate(z.object({ sandbox: newSandboxId.optional() }), { sandbox: named }).sandbox ??
        "mcp");
    if (!id || (named ?? id) !== id) throw new SandloftError("UNAUTHORIZED", "The token is not one of this sandbox's.");
    if (caller.token) {
      if (isVisitor(claimsOf(caller.token))) throw new SandloftError("FORBIDDEN", "A visitor's token cannot use MCP.");
      // A token that lacks the scope for this has still been found genuine.
      await gateway.api(id).call("info", {}).catch(ignoring("FORBIDDEN"));
    }
    // The library would read the body by itself, without waiting for memory.
    const body = request.body && (await readJsonBody(request));
    const mayFork = !approved && caller.token === undefined && (caller.scopes?.includes("manage") ?? true);
    const connection = { gateway, id, mayFork, request };
    const { method, params } = shortMessageIn(body) ?? {};
    if (method === "notifications/cancelled" && params?.requestId !== undefined)
      await cancel(connection, params.requestId);
    const response = await createMcpHandler(() => serverFor(connection)).fetch(new Request(request, { body }));
    return method === "initialize" ? withSession(response) : response;
  } catch (error) {
    return challenged(request, errorResponse(error));
  }
}
