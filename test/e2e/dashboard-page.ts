import { API_KEY } from "../wrangler.ts";
import { newPage } from "./browser.ts";
import { origin } from "./client.ts";

/** A signed-in page, and everything that it complains of or that its policy blocks. */
export async function signedIn(options, key = API_KEY) {
  const page = await newPage(options);
  const complaints = [];
  page.on("pageerror", (error) => complaints.push(error.message));
  page.on("console", (message) => /Content Security Policy/.test(message.text()) && complaints.push(message.text()));
  page.on("dialog", (dialog) => (dialog.type() === "confirm" ? dialog.accept() : complaints.push("a script ran")));
  await page.goto(`${origin}/#key=${key}`);
  await page.getByRole("heading", { name: "Sandboxes" }).waitFor();
  const row = (text) => page.getByRole("row").filter({ hasText: text }).first();
  return {
    page,
    complaints,
    row,
    open: (place) => page.goto(`${origin}/#/${place}`),
    follow: (name, within = page) => within.getByRole("link", { name, exact: true }).click(),
    press: (name, within = page) => within.getByRole("button", { name, exact: true }).first().click(),
    see: (text) => page.getByText(text).first().waitFor(),
    lose: (text) => page.getByText(text).first().waitFor({ state: "detached" }),
    async fill(values) {
      for (const [label, value] of Object.entries(values)) await page.getByLabel(label, { exact: true }).fill(value);
    },
    async downloaded(click) {
      const [download] = await Promise.all([page.waitForEvent("download"), click()]);
      return Buffer.concat(await (await download.createReadStream()).toArray());
    },
  };
}
