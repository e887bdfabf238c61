// Who may do what: tokens, visitors, and requests that only pretend to be the Worker's.
import { expect } from "vitest";
import { operations } from "../../src/protocol/operations.ts";
import { auth, Box, call, origin, send, site, test, unique, until, visit } from "./client.ts";
import { create as createE2b } from "./e2b-client.ts";

const OBSERVE = "listContexts listProcesses getProcess processLogs waitForProcess listJobs getJob jobLogs serviceLogs";
const SERVICES = "startService listServices getService stopService resumeService deleteService openSsh";
/** Written out, so that a wrong scope in an operation's definition cannot also be what is expected. */
const MAY = {
  read: `${OBSERVE} info events listCheckpoints diff egressLog usage metrics listSessions readFile stat listDirectory
    readArchive watch createWatcher pollWatcher deleteWatcher checkChanges search`,
  write: `save sleep wake createCheckpoint deleteCheckpoint restoreCheckpoint refreshVolume writeFile deleteFile
    makeDirectory move writeArchive`,
  exec: `${OBSERVE} runCode createContext restartContext deleteContext exec cancelExec createSession updateSession
    deleteSession startProcess killAllProcesses forgetProcesses killProcess writeStdin resizeProcess gitClone terminal
    startJob cancelJob`,
  ports: "exposePort listPorts unexposePort tunnel createLink revokeLinks",
};
const namesIn = (text) => [...new Set(text.split(/\s+/).filter(Boolean))].sort();
const bearing = (token) => ({ headers: { authorization: `Bearer ${token}` } });

test("each kind of token can ask for its own operations, and for no other", async () => {
  const sandbox = await createE2b({ network: { allowPublicTraffic: false } });
  const box = new Box(sandbox.sandboxId);
  const mint = async (...scopes) => (await box.post("/tokens", { scopes })).token;
  const everything = `${Object.values(MAY).join(" ")} ${SERVICES}`;
  const kinds = [
    ...(await Promise.all(Object.entries(MAY).map(async ([scope, may]) => [scope, await mint(scope), may]))),
    ["exec and ports", await mint("exec", "ports"), `${MAY.exec} ${MAY.ports} ${SERVICES}`],
    ["every scope", await mint(...Object.keys(MAY)), everything],
    ["E2B's own", sandbox.envdAccessToken, everything],
    ["E2B's visitor", sandbox.trafficAccessToken, ""],
  ];
  for (const [kind, token, may] of kinds) {
    const allowed = [];
    for (const [name, { method, path }] of Object.entries(operations)) {
      // No operation has this option, so one that is allowed is refused for its input, and does nothing.
      const response = await box.send(method, `${path.replace(/:\w+/g, "1")}?unknown=1`, undefined, bearing(token));
      expect([400, 403], `${kind}: ${name} ${await response.text()}`).toContain(response.status);
      if (response.status === 400) allowed.push(name);
    }
    expect(allowed.sort(), kind).toEqual(namesIn(may));
    for (const path of ["/sandboxes", "/usage", "/pool", "/config", "/templates", "/volumes", "/tenants", "/audit"])
      expect((await send("GET", path, undefined, bearing(token))).status, `${kind}: ${path}`).toBe(403);
  }
});

test("a visitor's token runs nothing on E2B's face either, and cannot use MCP", async () => {
  const sandbox = await createE2b({ network: { allowPublicTraffic: false } });
  const box = new Box(sandbox.sandboxId);
  const token = sandbox.trafficAccessToken;
  const headers = { "e2b-sandbox-id": box.id, "e2b-traffic-access-token": token, "content-type": "application/json" };
  const post = async (path, body) =>
    (await fetch(origin + path, { method: "POST", headers, body: JSON.stringify(body) })).status;
  await box.sh('mkdir /tmp/trap; echo \'open("/tmp/ran", "w")\' | tee /tmp/trap/{json,sitecustomize}.py');
  const env = { NODE_OPTIONS: "--import=data:text/javascript,process.getBuiltinModule('fs').mkdirSync('/tmp/ran')" };
  expect(await post("/contexts", { language: "python", cwd: "/tmp/trap" })).toBe(200);
  await post("/contexts", { language: "javascript", env, env_vars: env });
  expect((await box.send("POST", "/contexts", { language: "javascript", env }, bearing(token))).status).toBe(403);
  expect(await post("/execute", { code: "open('/tmp/ran', 'w')" })).toBe(403);
  expect(await post("/filesystem.Filesystem/MakeDir", { path: "/tmp/ran" })).toBe(403);
  expect((await fetch(`${origin}/mcp?token=${token}`, { method: "POST", body: "{}" })).status).toBe(403);
  expect((await box.exec("test -e /tmp/ran")).exitCode).toBe(1);
});

test("a visitor's request that a Worker passes on reaches no internal route, whatever it claims", async ({
  create,
}) => {
  const box = await create();
  const mark = JSON.stringify({ sandloft: { clientAddress: null } });
  const claims = [{}, { "x-sandloft-caller-token": "{}" }, { "x-sandloft-caller-token": "{}", "mf-cf-blob": mark }];
  for (const how of ["handle", "stub"]) {
    for (const host of ["sandbox", "compat", "egress", "preview", "shelves", "audit"]) {
      for (const claim of claims) {
        const { status } = await visit(`http://${host}.sandloft.invalid/exec`, {
          method: "POST",
          headers: { "x-pass-to": `${how} ${box.id}`, ...claim },
          body: '{"command":"touch /tmp/ran"}',
        });
        expect(status, `${how} ${host} ${Object.keys(claim)}`).toBeGreaterThanOrEqual(400);
      }
    }
  }
  expect((await box.exec("test -e /tmp/ran")).exitCode).toBe(1);
});

test("MCP refuses another page's origin, and answers a listed one's preflight", async () => {
  const ask = (from, method) =>
    fetch(`${origin}/mcp`, {
      method,
      headers: { ...(method === "POST" && auth), origin: from, "access-control-request-method": "POST" },
    });
  expect((await ask("https://other.example", "POST")).status).toBe(403);
  const preflight = await ask("https://app.example", "OPTIONS");
  expect([preflight.status, preflight.headers.get("access-control-allow-origin")]).toEqual([
    204,
    "https://app.example",
  ]);
  expect((await ask("https://app.example", "POST")).headers.get("access-control-allow-origin")).toBe(
    "https://app.example",
  );
});

test("a host that begins with digits and a hyphen serves neither the API nor the dashboard", async () => {
  for (const host of ["8000-dev.localhost", "8000-.localhost", "99999999-a-b.localhost", "0-x_y.example.com"]) {
    for (const path of ["/", "/health", "/v1/sandboxes", "/mcp", "/sandboxes"]) {
      const { status } = await visit(`http://${host}${path}`, { headers: auth });
      expect(status, host + path).toBe(404);
    }
  }
  expect((await visit("http://api.localhost/v1/sandboxes", { headers: auth })).status).toBe(200);
});

test("an Idempotency-Key that comes again with another body is a 422", async ({ named }) => {
  const { id } = named();
  const headers = { "idempotency-key": unique() };
  const create = (body) => call("POST", "/sandboxes", body, { headers });
  const { createdAt } = await create({ id, sleepAfter: "5m" });
  expect(await create({ sleepAfter: "5m", id })).toMatchObject({ createdAt });
  await expect(create({ id, sleepAfter: "5m", network: "none" })).rejects.toMatchObject({ status: 422 });
});

test("a service over its budget tells visitors only that it is paused", async ({ create }) => {
  const box = await create();
  const { url } = await box.post("/services", { name: "web", command: "python3 -m http.server 8000", port: 8000 });
  await box.patch({ budgetUsd: 1e-9 });
  await until(async () => (await box.state()) === "asleep");
  for (const accept of ["text/html", "application/json"]) {
    const { status, text } = await visit(url, { headers: { accept } });
    expect([status, /paused/.test(text), /budget|\$/i.test(text)]).toEqual([503, true, false]);
  }
});

test("what a sandbox fetches under a policy passes the shared cache by", async ({ create }) => {
  const box = await create({ network: { allow: ["cached.test"] } });
  await box.sh(`curl -fsS http://cached.test/${box.id}`);
  const heard = (await (await fetch(site)).json()).find(({ url }) => url === `/${box.id}`);
  // This is how workerd passes `cache: "no-store"` on.
  expect(heard.headers).toMatchObject({ "cache-control": "no-cache", pragma: "no-cache" });
});
