import * as z from "zod";
import type { SandboxOperation } from "./operation.ts";

export const publicKey = z
  .string()
  .max(4096)
  .regex(/^(ssh|ecdsa|sk)-[\w@.-]+ [A-Za-z0-9+/]+=*( [^\n\r\0]*)?$/, "must be one line of an OpenSSH public key");

export const sshOperations = {
  openSsh: {
    method: "POST",
    path: "/ssh",
    scope: { all: ["exec", "ports"] },
    summary: "Start OpenSSH's server if it is not running, and let a key in as root until the next sleep.",
    input: z.strictObject({ publicKey }),
    output: z.object({
      port: z.int().describe("For `tunnel`."),
      hostKey: z.string().describe("The server's public key, which is the same for as long as the sandbox exists."),
    }),
  },
} as const satisfies Record<string, SandboxOperation>;
