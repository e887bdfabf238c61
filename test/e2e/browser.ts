import { once } from "node:events";
import { connect, createServer } from "node:net";
import { chromium } from "playwright-core";
import { inject, onTestFinished } from "vitest";
import { which } from "../../scripts/common.mjs";
import { Authority } from "../../scripts/sidecar/authority.ts";
import { splice } from "../../scripts/sidecar/sockets.ts";
import { PREVIEW_DOMAIN } from "../wrangler.ts";

/** A page in the system's Chromium, closed when the test ends. Previews reach it over HTTPS, as they do deployed. */
export async function newPage(options) {
  const { port } = new URL(inject("origin"));
  const authority = new Authority();
  const edge = createServer(async (socket) =>
    splice(
      await authority.terminate(
        socket.on("error", () => {}),
        PREVIEW_DOMAIN,
      ),
      connect(port, "127.0.0.1"),
    ),
  ).listen(0, "127.0.0.1");
  await once(edge, "listening");
  const rules = `MAP *.${PREVIEW_DOMAIN}:443 127.0.0.1:${edge.address().port}, MAP *.${PREVIEW_DOMAIN}:80 127.0.0.1:${port}`;
  const args = ["--no-proxy-server", "--ignore-certificate-errors", `--host-resolver-rules=${rules}`];
  const browser = await chromium.launch({ executablePath: which("chromium"), args });
  onTestFinished(() => browser.close().finally(() => edge.close()));
  const context = await browser.newContext(options);
  context.setDefaultTimeout(60_000);
  return context.newPage();
}
