import { getSandbox } from "../../../src/index.ts";
import worker from "../../../src/worker.ts";
import { runScenario, scenarios } from "./scenario.ts";
import { serveTap } from "./tapped.ts";
import "../scenarios/backups.ts";
import "../scenarios/commands.ts";
import "../scenarios/extras.ts";
import "../scenarios/files.ts";
import "../scenarios/handles.ts";
import "../scenarios/interpreter.ts";
import "../scenarios/modules.ts";
import "../scenarios/mounts.ts";
import "./resolver.ts";
import "../scenarios/outbound.ts";
import "../scenarios/ports.ts";
import "../scenarios/processes.ts";
import "../scenarios/subclass.ts";
import "../scenarios/tenants.ts";
import "../scenarios/workspaces.ts";

export { WarmPool } from "../../../src/faces/bridge/index.ts";
export * from "../../../src/worker.ts";
export { Fields, Outbound } from "./outbound.ts";
export { Subclass } from "./subclass.ts";
export { Tapped as Sandbox } from "./tapped.ts";

export default {
  async fetch(request, env, ctx) {
    const [, area] = new URL(request.url).pathname.split("/");
    if (area === "scenarios" && request.method === "GET") return Response.json([...scenarios.keys()]);
    if (area === "scenarios") return runScenario(await request.text(), env);
    // As a user's Worker passes a visitor's request on: through a handle, or to the bare stub.
    const [how, id] = request.headers.get("x-pass-to")?.split(" ") ?? [];
    if (how) return (how === "handle" ? getSandbox(env.Sandbox, id) : env.Sandbox.getByName(id)).fetch(request);
    return area === "tap" ? serveTap(request, env) : worker.fetch(request, env, ctx);
  },
};
