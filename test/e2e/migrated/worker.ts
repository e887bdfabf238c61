import { Sandbox as Base } from "../../../src/index.ts";
import worker, { Sandbox as Tapped } from "../worker/index.ts";

export { ContainerProxy, Fields, Outbound, Subclass, WarmPool } from "../worker/index.ts";

/** The suite's own class always has a Registry, so this one borrows only the methods that the scenarios call. */
export class Sandbox extends Base {}
for (const name of ["reset", "storage", "query", "record"]) Sandbox.prototype[name] = Tapped.prototype[name];

export default {
  fetch(request, env, ctx) {
    if (new URL(request.url).pathname === "/flags") return Response.json(Cloudflare.compatibilityFlags);
    // The scenarios of subclasses look for their namespaces in `env`, where only Sandbox is bound.
    const { Subclass, Outbound, Fields, WarmPool } = ctx.exports ?? {};
    return worker.fetch(request, { ...env, Subclass, Outbound, Fields, WarmPool }, ctx);
  },
};
