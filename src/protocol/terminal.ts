import * as z from "zod";
import { name, numeric, path } from "./fields.ts";
import type { SandboxOperation } from "./operation.ts";

export const terminalSize = z.int().min(1).max(10_000);

/** Text frames from the server. Binary frames are output one way and keystrokes the other. */
export type TerminalNotice =
  { type: "ready" } | { type: "error"; message: string } | { type: "exit"; code: number; signal?: string };

export const terminalOperations = {
  terminal: {
    method: "GET",
    path: "/terminal",
    scope: "exec",
    summary: "Attach a WebSocket to a session's terminal. The options count only when the terminal is first made.",
    input: z.strictObject({
      session: name.optional(),
      cols: numeric(terminalSize).optional(),
      rows: numeric(terminalSize).optional(),
      shell: path.optional(),
    }),
    websocket: true,
  },
} as const satisfies Record<string, SandboxOperation>;
