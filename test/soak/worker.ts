import worker from "../../src/worker.ts";
import { serveTap } from "../e2e/worker/tapped.ts";

export * from "../../src/worker.ts";
export { Tapped as Sandbox } from "../e2e/worker/tapped.ts";

export default {
  fetch: (request, env, ctx) =>
    new URL(request.url).pathname.startsWith("/tap/") ? serveTap(request, env) : worker.fetch(request, env, ctx),
};
