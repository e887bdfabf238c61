import * as z from "zod";
import { canonicalHost, type Network, type Secret } from "../../protocol/network.ts";
import { unsupported } from "./errors.ts";

const EVERYTHING = "0.0.0.0/0";
const strings = z.array(z.string());

export const egress = z.object({
  allowOut: strings.nullish(),
  denyOut: strings.nullish(),
  rules: z
    .record(
      z.string(),
      z.array(z.object({ transform: z.object({ headers: z.record(z.string(), z.string()).optional() }).nullish() })),
    )
    .nullish(),
  egressProxy: z.unknown().optional(),
  dnsServers: strings.nullish(),
});
type Egress = z.infer<typeof egress>;

function secretsOf(rules: Egress["rules"]): Record<string, Secret> {
  const all = Object.entries(rules ?? {}).flatMap(([host, list]) =>
    list.flatMap(({ transform }) =>
      Object.entries(transform?.headers ?? {}).map(([header, value]) => ({
        hosts: [host],
        header,
        value,
        always: true,
      })),
    ),
  );
  if (all.some(({ value }) => value.includes("${e2b.")))
    throw unsupported("E2B's secrets or IAM tokens", "Put the value itself in the header rule.");
  return Object.fromEntries(all.map((secret, i) => [`E2B_RULE_${i}`, secret]));
}

/** Our policy for E2B's rules. One that would hold only in part is refused. */
export function networkOf(
  { allowOut, denyOut, rules, egressProxy, dnsServers }: Egress,
  internet: boolean | null | undefined,
): Network {
  if (egressProxy || dnsServers?.length) throw unsupported("egressProxy or dnsServers", "Leave them out.");
  const allowed = allowOut ?? [];
  const closed = (internet === false || denyOut?.includes(EVERYTHING)) && !allowed.includes(EVERYTHING);
  const isAddress = (rule: string): boolean =>
    /^[\d.]+$|^\[/.test(canonicalHost(rule.replace(/^\*\./, "")) ?? "[") && rule !== "*";
  const address = closed ? allowed.find(isAddress) : allowed.includes(EVERYTHING) ? undefined : denyOut?.[0];
  if (address) {
    throw unsupported(
      `the rule for ${address}, since only HTTP and HTTPS can be filtered, by host name`,
      `Deny ${EVERYTHING}, and allow domains.`,
    );
  }
  const secrets = secretsOf(rules);
  if (Object.keys(secrets).length > 0) return { allow: closed ? allowed : undefined, secrets };
  return !closed ? "open" : allowed.length > 0 ? { allow: allowed } : "none";
}

/** What info may show. Headers' values are write-only here. */
export function shown({ allowOut, denyOut, rules }: Egress): Record<string, unknown> {
  const hide = (key: string, value: unknown): unknown =>
    key === "headers"
      ? Object.fromEntries(Object.keys(Object(value)).map((name) => [name, "(hidden)"]))
      : (value ?? undefined);
  return JSON.parse(JSON.stringify({ allowOut, denyOut, rules }, hide));
}
