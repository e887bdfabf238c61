// What this face keeps with a sandbox that was made through it, and the part of it that runs in the sandbox's object.
import type { FaceSlot, Facet } from "../../contracts/host.ts";
import type { FaceView } from "../../contracts/peers.ts";
import { secretsEqual } from "../../protocol/bytes.ts";
import { SandloftError } from "../../protocol/errors.ts";

export const E2B = "e2b";
export const TRAFFIC_TOKEN = "e2b-traffic-access-token";

/** The user and the folder with which a template's build ended. */
export interface Defaults {
  user?: string;
  workdir?: string;
}

export interface E2bFacts {
  defaults?: Defaults;
  /** It has a start command, which a create or a resume waits for. */
  hasStart?: boolean;
  templateID: string;
  /** As E2B's API describes it, less the values of headers. */
  network?: Record<string, unknown>;
  allowInternetAccess?: boolean;
  allowPublicTraffic: boolean;
  maskRequestHost?: string;
  volumeMounts?: { name: string; path: string }[];
}

export type E2bSandbox = FaceView & { facts: E2bFacts };

export function slotOf(facts: E2bFacts): FaceSlot {
  return { name: E2B, facts };
}

export const e2bFacet: Facet = {
  env: ({ templateID }: E2bFacts, id) => ({ E2B_SANDBOX: "true", E2B_SANDBOX_ID: id, E2B_TEMPLATE_ID: templateID }),
  group: ({ templateID }: E2bFacts) => templateID,
  complete({ defaults }: E2bFacts, operation, input, { unnamedUser }) {
    if (!defaults) return input;
    const user = unnamedUser && "user" in input && defaults.user;
    const cwd = operation === "startProcess" && !Reflect.get(input, "cwd") && defaults.workdir;
    return { ...input, ...(user && { user }), ...(cwd && { cwd }) };
  },
  admit({ allowPublicTraffic, maskRequestHost }: E2bFacts, tokens, port, request) {
    if (!allowPublicTraffic && !secretsEqual(request.headers.get(TRAFFIC_TOKEN) ?? "", tokens.visitor)) {
      throw new SandloftError("FORBIDDEN", `This sandbox needs its traffic access token, in ${TRAFFIC_TOKEN}.`);
    }
    const { host, pathname, search } = new URL(request.url);
    const masked = maskRequestHost?.replaceAll(/\$\{PORT\}/g, String(port)) ?? host;
    const inner = new Request(`http://${masked}${pathname}${search}`, request);
    inner.headers.delete(TRAFFIC_TOKEN);
    return inner;
  },
};
