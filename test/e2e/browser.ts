import { chromium } from "playwright-core";
import { onTestFinished } from "vitest";
import { which } from "../../scripts/common.mjs";

/** A page in the system's Chromium, closed when the test ends. */
export async function newPage(options) {
  const browser = await chromium.launch({ executablePath: which("chromium"), args: ["--no-proxy-server"] });
  onTestFinished(() => browser.close());
  const page = await browser.newPage(options);
  page.setDefaultTimeout(60_000);
  return page;
}
