import * as z from "zod";
import { nothing, timestamp } from "./fields.ts";
import { LIMITS } from "./limits.ts";
import type { SandboxOperation } from "./operation.ts";

export const PRESETS: Record<string, string[]> = {
  npm: ["registry.npmjs.org", "registry.yarnpkg.com"],
  pypi: ["pypi.org", "files.pythonhosted.org"],
  apt: ["deb.debian.org", "security.debian.org", "archive.ubuntu.com", "*.archive.ubuntu.com", "security.ubuntu.com"],
  github: ["github.com", "*.github.com", "*.githubusercontent.com"],
};

/** As a URL would have it, with no final dot. Nothing for text that is not a host alone. */
export function canonicalHost(text: string): string | undefined {
  const url = /^([^/:@?#\\\s]+|\[[\d.:a-f]+\])$/i.test(text) ? URL.parse(`http://${text}`) : null;
  return url?.hostname.replace(/\.+$/, "");
}

function isHostPattern(text: string): boolean {
  const host = text === "*" ? "any" : canonicalHost(text.replace(/^\*\./, ""));
  return host !== undefined && /^([\w-]+(\.[\w-]+)*|\[.*\])$/.test(host);
}

const host = z
  .string()
  .max(255)
  .refine(
    isHostPattern,
    'must be a host such as "example.com", or "*.example.com" or "*". A scheme, path, port or range cannot be enforced: only HTTP and HTTPS on ports 80 and 443 can leave',
  );

const hostOrPreset = host.refine(
  (text) => /[.*[]|^localhost$/i.test(text) || Object.hasOwn(PRESETS, text),
  `must be a host with a dot in it, or one of the presets ${Object.keys(PRESETS).join(", ")}`,
);

const detailedRule = z.strictObject({
  host: hostOrPreset,
  methods: z
    .array(z.string().regex(/^[a-z-]{1,20}$/i, 'must be an HTTP method such as "GET"'))
    .min(1)
    .max(16)
    .optional(),
  paths: z
    .array(z.string().regex(/^\/[^?#*\s]{0,255}$/, 'must begin with "/" and hold no query or "*": it is a prefix'))
    .min(1)
    .max(16)
    .optional()
    .describe('Prefixes, in whole segments: "/v1" covers "/v1/a" and not "/v10".'),
});
export type DetailedRule = z.infer<typeof detailedRule>;

/** A union would report every failure as "Invalid input". This gives the failure of the form that was meant. */
function textOr<T extends z.ZodType, O extends z.ZodType>(text: T, other: O): z.ZodUnion<[T, O]> {
  return z.union([text, other], {
    error({ input }) {
      const [issue] = (typeof input === "string" ? text : other).safeParse(input).error?.issues ?? [];
      return [issue?.path.join("."), issue?.message].filter(Boolean).join(": ");
    },
  });
}

const rules = z.array(textOr(hostOrPreset, detailedRule)).max(LIMITS.networkRules);

const secret = z
  .strictObject({
    value: z
      .string()
      .regex(
        /^[!-~]([ -~]{0,8190}[!-~])?$/,
        "must be at most 8192 printable ASCII characters, with no space at either end",
      )
      .optional()
      .describe("Write-only. Leave it out to keep the one that is stored."),
    hosts: z
      .array(hostOrPreset.refine((text) => text !== "*", "must name the hosts that may get the secret"))
      .min(1)
      .max(16),
    header: z
      .string()
      .regex(/^[\w-]{1,64}$/, "must be a header's name")
      .optional()
      .describe("The one header to fill it into. Unless set: any."),
    always: z.boolean().optional().describe("Set `header` on every request, with no placeholder needed."),
  })
  .refine(({ always, header }) => !always || header, '"always" needs a "header"')
  .refine(
    ({ always, value }) => always || value === undefined || value.length >= LIMITS.shortestSecret,
    `value: must have at least ${LIMITS.shortestSecret} characters`,
  );
export type Secret = z.infer<typeof secret>;

const policy = z.strictObject({
  allow: rules.optional().describe("Unless set: every public host."),
  deny: rules.optional().describe("Wins over `allow`."),
  secrets: z
    .record(z.string(), secret)
    .refine(
      (all) => Object.keys(all).every((name) => /^[A-Za-z_]\w{0,127}$/.test(name)),
      "must be named as variables are",
    )
    .refine((all) => Object.keys(all).length <= LIMITS.secrets, `must be at most ${LIMITS.secrets} secrets`)
    .optional()
    .describe("By the name of the variable that holds the placeholder."),
});
export type Policy = z.infer<typeof policy>;

export const network = textOr(z.enum(["open", "none"], 'must be "open", "none" or {allow, deny, secrets}'), policy);
export type Network = z.infer<typeof network>;

const egressEntry = z.object({
  at: timestamp,
  method: z.string(),
  host: z.string(),
  path: z.string().describe("Without the query."),
  verdict: z.enum(["allowed", "blocked", "failed"]),
  status: z.int(),
  bytes: z.int().nullable().describe("Of the response's body. Null while it streams, or where a handler made it."),
});
export type EgressEntry = z.infer<typeof egressEntry>;

export const networkOperations = {
  egressLog: {
    method: "GET",
    path: "/egress",
    scope: "read",
    summary: "The latest outbound requests under a network policy, oldest first.",
    input: nothing,
    output: z.object({ entries: z.array(egressEntry) }),
  },
} as const satisfies Record<string, SandboxOperation>;
