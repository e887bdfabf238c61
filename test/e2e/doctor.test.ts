import { execFile } from "node:child_process";
import { once } from "node:events";
import { createServer, request } from "node:http";
import { promisify } from "node:util";
import { expect, onTestFinished, test } from "vitest";
import { API_KEY } from "../wrangler.ts";
import { auth, origin } from "./client.ts";

/** Runs doctor, which must pass, against the suite's Worker with another answer to `GET /v1/config`. */
async function doctorWith(status, config) {
  const server = createServer((incoming, outgoing) => {
    const { method, url, headers } = incoming;
    if (url === "/v1/config") {
      return outgoing
        .writeHead(headers.authorization === auth.authorization ? status : 401)
        .end(JSON.stringify(config));
    }
    const relay = (reply) => reply.pipe(outgoing.writeHead(reply.statusCode, reply.headers));
    incoming.pipe(request(origin + url, { method, headers }, relay));
  }).listen(0, "127.0.0.1");
  onTestFinished(() => server.close().closeAllConnections());
  await once(server, "listening");
  const env = { ...process.env, SANDLOFT_URL: `http://127.0.0.1:${server.address().port}`, SANDLOFT_API_KEY: API_KEY };
  return (await promisify(execFile)(process.execPath, ["scripts/sandloft.ts", "doctor"], { env })).stdout;
}

test("doctor prints the Worker's warnings and goes on, and an older Worker has none", async () => {
  const warnings = [{ check: "webhook", message: "The secret does not begin with whsec_." }];
  const [warned, older] = await Promise.all([
    doctorWith(200, { warnings }),
    doctorWith(404, { error: { code: "ROUTE_NOT_FOUND", message: "There is no such route." } }),
  ]);
  expect(warned).toMatch(/^warn +webhook +The secret does not begin with whsec_\.$.*^ok +previews/ms);
  expect(older).toMatch(/^ok +previews/m);
  expect(older).not.toContain("warn");
});
