import { spawn } from "node:child_process";
import { createInterface } from "node:readline";
import { text } from "node:stream/consumers";
import { chromium } from "playwright-core";
import { expect, onTestFinished } from "vitest";
import { which } from "../../../scripts/common.mjs";
import { attempt, type Env } from "../../../scripts/process.ts";

/** Each customer of examples/app-builder writes to a database of their own, which outlasts a sleep. */
export async function expectTwoCustomers(command: string, cwd: string, env: Env): Promise<void> {
  const site = spawn("bash", ["-c", `exec ${command}`], { cwd, env });
  onTestFinished(() => void site.kill());
  const log = text(site.stderr);
  const { value: origin } = await createInterface(site.stdout)[Symbol.asyncIterator]().next();
  if (!origin) throw new Error(await log);

  const browser = await chromium.launch({ executablePath: which("chromium"), args: ["--no-proxy-server"] });
  onTestFinished(() => browser.close());
  const page = await browser.newPage();
  page.setDefaultTimeout(90_000);
  const app = page.frameLocator("iframe");
  const customers = ["bakery", "florist"];
  for (const customer of customers) {
    await page.goto(origin + customer);
    await page.frames()[1]?.waitForLoadState("networkidle");
    await app.getByLabel("Note").fill(`for the ${customer}`);
    await app.getByRole("button").click();
    await app.getByRole("listitem").waitFor();
    const tenant = { ...env, SANDLOFT_TENANT: customer };
    expect(await attempt(["npx", "--no", "sandloft", "sleep", "app"], { cwd, env: tenant })).toMatchObject({
      ok: true,
    });
  }
  for (const customer of customers) {
    await page.goto(origin + customer);
    await app.getByRole("listitem").waitFor();
    expect(await app.getByRole("listitem").allTextContents()).toEqual([`for the ${customer}`]);
    expect(await page.locator("p").textContent()).toMatch(/^\$0\.\d*[1-9]\d* this month, of \$5/);
  }
}
