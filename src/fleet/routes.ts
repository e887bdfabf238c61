import { Hono } from "hono";
import { fleetOperations } from "../protocol/fleet.ts";
import { answerErrors, serve } from "../protocol/serve.ts";
import type { RegistryCore } from "./registry.ts";

/** `key=value`, `key:value` or a bare key. */
function labelOf(text: string): [string, string?] {
  const at = text.includes("=") ? text.indexOf("=") : text.indexOf(":");
  return at < 0 ? [text] : [text.slice(0, at), text.slice(at + 1)];
}

/** `/sandboxes`, `/usage` and `/pool`, as they stand under `/v1`. */
export const fleetRoutes = new Hono<{ Bindings: RegistryCore }>();
answerErrors(fleetRoutes);
serve(fleetRoutes, fleetOperations, {
  async listSandboxes({ state, label, cursor, limit = 100 }, _request, registry) {
    const page = await registry.list({ states: state, labels: label?.map(labelOf), cursor, limit });
    return { ...page, sandboxes: page.sandboxes.map(({ objectId: _, face: __, ...summary }) => summary) };
  },
  fleetUsage: (asked, _request, registry) => registry.usage(asked),
  getPool: (_input, _request, registry) => registry.describePool(),
  warmPool: (_input, _request, registry) => registry.warmPool(),
});
