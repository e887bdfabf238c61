// Opens a page in a headless Chromium that can reach only that page's host, and saves its text and a screenshot.
//   node --env-file=.dev.vars examples/browser/run.mjs [url]
import { writeFile } from "node:fs/promises";
import { recipe, Sandloft } from "sandloft/client";

const [url = "data:text/html,<h1>Hello</h1><script>document.write(6 * 7)</script>"] = process.argv.slice(2);
const sandloft = new Sandloft();

const visit = `
import { chromium } from "playwright-core";
const browser = await chromium.launch({ executablePath: "/usr/bin/chromium" });
const page = await browser.newPage();
await page.goto(process.argv[2]);
await page.screenshot({ path: "page.png" });
console.log(await page.innerText("body"));
await browser.close();
`;
const environment = recipe()
  .run("apt-get update -qq && DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends chromium")
  .run("npm install --no-audit --no-fund playwright-core")
  .copy("visit.mjs", visit);
await sandloft.buildTemplate("browser", environment, { onLog: (text) => process.stderr.write(text) });

const { hostname } = new URL(url);
const sandbox = await sandloft.create({ from: "browser", network: { allow: hostname ? [hostname] : [] } });
try {
  const { success, stdout, stderr } = await sandbox.exec(["node", "visit.mjs", url], { timeoutMs: 120_000 });
  if (!success) throw new Error(stderr);
  await writeFile("page.png", await sandbox.readFile("page.png"));
  console.log(`${stdout}Saved page.png`);
} finally {
  await sandbox.destroy();
}
