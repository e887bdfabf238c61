// Runs in place of a snapshot's old agent, on the Bun that is compiled into that one. It takes this release's agent from
// the object and becomes it, with nothing written to the disk. It travels in a variable, so it must stay small.
import type { AgentStatus, SYNC_PATH } from "../../src/protocol/sync.ts";
import { AGENT_PORT, HEADER, PROTOCOL_VERSION, TOKEN_HASH_VARIABLE } from "../../src/protocol/wire.ts";

const PATH: Pick<typeof SYNC_PATH, "status" | "program"> = { status: "/sync/status", program: "/sync/program" };

const WAITING: AgentStatus = {
  wantsProgram: true,
  opened: false,
  placementId: null,
  place: { site: null, region: null, country: null },
  cpuSeconds: 0,
  socketIdleMs: null,
};

const headers = { [HEADER.protocol]: String(PROTOCOL_VERSION), connection: "close" };

async function become(source: string): Promise<void> {
  await server.stop();
  await import(URL.createObjectURL(new Blob([source], { type: "text/javascript" })));
}

function fail(error: unknown): never {
  console.error(error);
  process.exit(1);
}

let given = false;

const server = Bun.serve({
  port: AGENT_PORT,
  hostname: "0.0.0.0",
  async fetch(request) {
    const isOwner =
      Bun.SHA256.hash(request.headers.get(HEADER.token) ?? "", "hex") === process.env[TOKEN_HASH_VARIABLE];
    const { pathname } = new URL(request.url);
    if (isOwner && pathname === PATH.status) return Response.json(WAITING, { headers });
    if (!isOwner || pathname !== PATH.program) {
      return new Response("-", { status: 409, headers: { ...headers, [HEADER.refused]: "not-restored" } });
    }
    const { source } = (await request.json()) as { source: string };
    if (!given) become(source).catch(fail);
    given = true;
    return Response.json({}, { headers });
  },
});
