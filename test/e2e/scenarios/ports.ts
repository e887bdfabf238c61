import assert from "node:assert/strict";
import * as sandloft from "../../../src/index.ts";
import { fails, like, scenario, until } from "../worker/scenario.ts";

const { SandboxSecurityError, proxyToSandbox } = sandloft;
const upgrade = () => new Request("http://app.example/ws?q=1", { headers: { upgrade: "websocket" } });

function listen({ webSocket }) {
  const heard = { text: "", webSocket };
  webSocket.binaryType = "arraybuffer";
  webSocket.accept();
  webSocket.addEventListener("message", ({ data }) => {
    heard.text += typeof data === "string" ? data : new TextDecoder().decode(data);
  });
  return heard;
}

scenario("ports: exposed, proxied, listed and revoked", async ({ box, env }) => {
  await box.writeFile(
    "/tmp/echo.js",
    "Bun.serve({ port: 3000, fetch: (r, s) => s.upgrade(r) ? undefined : new Response(r.url), websocket: { message: (s, m) => s.send(m) } })",
  );
  const server = await box.startProcess("bun /tmp/echo.js");
  await server.waitForPort(3000);
  const { url, exposedAt } = await box.exposePort(3000);
  like([url, exposedAt], [/^https:\/\/3000-shared-\w{16}\.preview\.test\/$/, url]);
  const named = await box.exposePort(3000, { hostname: "example.com", token: "my_token", name: "web" });
  like(named, { url: "https://3000-shared-my_token.example.com/", port: 3000, name: "web" });
  like(await (await proxyToSandbox(new Request(`${named.url}a?b`), env)).text(), /example.com\/a\?b$/);
  like(
    [
      (await proxyToSandbox(new Request(url), env)).status,
      await proxyToSandbox(new Request("https://example.com/"), env),
    ],
    [404, null],
  );
  like(await box.getExposedPorts("example.com"), [{ url: named.url, port: 3000, status: "active" }]);
  like((await box.getExposedPorts()).ports, [{ port: 3000 }]);
  like(
    [
      await box.isPortExposed(3000),
      await box.validatePortToken(3000, "my_token"),
      await box.validatePortToken(3000, "no"),
    ],
    [true, true, false],
  );
  await fails(box.exposePort(3001, { token: "my_token" }), SandboxSecurityError, { message: /already in use/ });

  const socket = listen(await box.wsConnect(upgrade(), 3000));
  socket.webSocket.send("ping");
  await until(() => socket.text === "ping");
  socket.webSocket.close();
  await box.unexposePort(3000);
  await box.unexposePort(3000);
  like(await box.isPortExposed(3000), false);
  await server.kill();
});

scenario("ports: what cannot have a preview is refused before anything is created", async ({ own }) => {
  const box = own();
  await fails(box.exposePort(80), SandboxSecurityError, { message: /Invalid port/ });
  await fails(box.exposePort(8000, { hostname: "a.workers.dev" }), sandloft.CustomDomainRequiredError);
  like(
    [await box.getExposedPorts("example.com"), await box.isPortExposed(8000), await box.getInfo()],
    [[], false, null],
  );
});

scenario("terminals: on the sandbox, a session and a stub", async ({ box, env }) => {
  await assert.rejects(box.terminal(new Request("http://app.example/")), /upgrade/);
  const session = await box.createSession({ cwd: "/etc" });
  const first = listen(await session.terminal(upgrade(), { cols: 99 }));
  const second = listen(await sandloft.proxyTerminal(env.Sandbox.getByName("shared"), session.id, upgrade()));
  const other = listen(await box.terminal(upgrade()));
  await until(() => [first, second, other].every(({ text }) => text.includes('{"type":"ready"}')));
  first.webSocket.send(new TextEncoder().encode("echo $PWD $TERM $COLUMNS\n"));
  await until(() => second.text.includes("/etc xterm-256color 99"));
  assert.doesNotMatch(other.text, /xterm-256color/);
  await box.deleteSession(session.id);
  await until(() => first.text.includes('"type":"exit"'));
  other.webSocket.close();
});
