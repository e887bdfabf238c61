import { expect } from "vitest";
import { API_KEY } from "../wrangler.ts";
import { newPage } from "./browser.ts";
import { origin, test, until } from "./client.ts";

const MARKUP = "<img src=x onerror=alert(1)>";

/** A signed-in page, and everything that it complains of or that its policy blocks. */
async function signedIn(options) {
  const page = await newPage(options);
  const complaints = [];
  page.on("pageerror", (error) => complaints.push(error.message));
  page.on("console", (message) => /Content Security Policy/.test(message.text()) && complaints.push(message.text()));
  page.on("dialog", (dialog) => (dialog.type() === "confirm" ? dialog.accept() : complaints.push("a script ran")));
  await page.goto(`${origin}/#key=${API_KEY}`);
  await page.getByRole("heading", { name: "Sandboxes" }).waitFor();
  const follow = (name) => page.getByRole("link", { name, exact: true }).click();
  const press = (name) => page.getByRole("button", { name }).first().click();
  const see = (text) => page.getByText(text).first().waitFor();
  return { page, complaints, follow, press, see };
}

test("it asks for the key, under a strict policy, and works by keyboard in either theme", async () => {
  const page = await newPage({ colorScheme: "dark" });
  const policy = (await page.goto(origin)).headers()["content-security-policy"];
  expect([policy.includes("default-src 'none'"), /unsafe|\*|http/.test(policy)]).toEqual([true, false]);
  const enter = (key) =>
    page
      .getByLabel("API key")
      .fill(key)
      .then(() => page.keyboard.press("Enter"));
  await enter("wrong");
  expect(await page.getByRole("alert").textContent()).toContain("The API key is wrong");
  await enter(API_KEY);
  await page.getByRole("heading", { name: "Sandboxes" }).waitFor();

  const background = () => page.evaluate(() => getComputedStyle(document.body).backgroundColor);
  const dark = await background();
  await page.getByRole("link", { name: "API" }).focus();
  for (const key of ["Tab", "Enter"]) await page.keyboard.press(key);
  await expect.poll(background).not.toBe(dark);
  await page.goto(`${origin}/#/absent`);
  await page.getByText("There is no sandbox 'absent'").waitFor();
});

test("a sandbox is created, used through every tab and destroyed, and its text stays text", async ({ named }) => {
  const { page, complaints, follow, press, see } = await signedIn();
  expect(page.url()).toBe(`${origin}/`);
  const box = named();
  await page.getByLabel("ID (optional)").fill(box.id);
  await press("Create");
  for (const name of [/^CPU/, /^Memory/, /^Cost/]) await page.getByRole("img", { name }).waitFor();
  await box.patch({ network: { allow: ["a.test"] } });

  await follow("Checkpoints");
  await see("No checkpoints yet");
  await press("Take a checkpoint");
  await see("on request");
  await follow("Terminal");
  await press("Open a terminal");
  await see("/workspace#");
  await page.keyboard.type(
    `echo '${MARKUP}' >'${MARKUP}'; curl -s https://b.test; printf '\\e[38;2;1;2;3m%s\\e[0m\\n' $((6 * 7))7\n`,
  );
  expect(await page.getByText("427", { exact: true }).evaluate((span) => getComputedStyle(span).color)).toMatch(/^rgb/);

  await box.post("/services", { name: "web", command: `echo '${MARKUP}'; python3 -m http.server 8000`, port: 8000 });
  await follow("Processes");
  await follow("web");
  await page.locator("pre", { hasText: MARKUP }).waitFor();
  await follow("Previews");
  await see(`8000-${box.id}-`);
  await follow("Network");
  await see("GET b.test/");

  await press("Sleep");
  await follow("Events");
  await see("It was asked to.");
  await follow("Files");
  await see("From the last save");
  await follow(MARKUP);
  await page.locator("pre", { hasText: MARKUP }).waitFor();
  const [download] = await Promise.all([page.waitForEvent("download"), press("Download")]);
  expect(Buffer.concat(await (await download.createReadStream()).toArray()).toString()).toBe(`${MARKUP}\n`);
  await follow("Checkpoints");
  await follow("Diff");
  await see(`/workspace/${MARKUP}`);
  await press("Restore");
  await see("Nothing has changed");
  expect(await box.state()).toBe("asleep");

  await press("Destroy");
  await page.getByRole("heading", { name: "Sandboxes" }).waitFor();
  expect([await box.status(), complaints]).toEqual([404, []]);
});

test("looking keeps nothing awake, and wakes nothing", async ({ create }) => {
  const box = await create();
  const { page, follow, see } = await signedIn();
  const { lastActiveAt } = await box.get();
  await follow(box.id);
  const tour = async () => {
    for (const tab of ["Overview", "Terminal", "Files", "Previews", "Checkpoints", "Network", "Events", "Processes"]) {
      await follow(tab);
      await page.locator("nav + *").waitFor();
      await page.getByText("Loading…").waitFor({ state: "detached" });
    }
  };
  await tour();
  expect((await box.get()).lastActiveAt).toBe(lastActiveAt);
  await box.patch({ sleepAfter: 4 });
  await until(async () => (await box.state()) === "asleep");
  await tour();
  await see("the sandbox is asleep");
  await page.goto(`${origin}/#/${box.id}/files/%2Fetc`);
  await see("the sandbox is asleep");
  expect(await box.containers()).toEqual([]);
});
