import { expect } from "vitest";
import { API_KEY } from "../wrangler.ts";
import { newPage } from "./browser.ts";
import { origin, test, until } from "./client.ts";
import { signedIn } from "./dashboard-page.ts";

const MARKUP = "<img src=x onerror=alert(1)>";

test("it asks for the key, under a strict policy, and works by keyboard in either theme", async () => {
  const page = await newPage({ colorScheme: "dark" });
  const policy = (await page.goto(origin)).headers()["content-security-policy"];
  expect([policy.includes("default-src 'none'"), /unsafe|\*|http/.test(policy)]).toEqual([true, false]);
  const enter = (key) =>
    page
      .getByLabel("API key")
      .fill(key)
      .then(() => page.keyboard.press("Enter"));
  for (const odd of ["ä", " "]) {
    await enter(odd);
    await page.getByText("That is not a key").waitFor();
  }
  await enter("wrong");
  await page.getByText("The API key is wrong").waitFor();
  await enter(API_KEY);
  await page.getByRole("heading", { name: "Sandboxes" }).waitFor();

  const background = () => page.evaluate(() => getComputedStyle(document.body).backgroundColor);
  const dark = await background();
  await page.getByRole("link", { name: "API" }).focus();
  for (const key of ["Tab", "Enter"]) await page.keyboard.press(key);
  await expect.poll(background).not.toBe(dark);
  await page.goto(`${origin}/#/absent`);
  await page.getByText("There is no sandbox 'absent'").waitFor();

  const second = await page.context().newPage();
  await second.goto(`${origin}/#/-costs`);
  await second.getByRole("heading", { name: "By day" }).waitFor();
  await second.route("**/v1/volumes*", () => {});
  await second.getByRole("link", { name: "Volumes" }).click();
  await second.getByText("The server is not answering").waitFor();
  await second.getByRole("button", { name: "Sign out" }).click();
  await page.getByRole("heading", { name: "Sign in" }).waitFor();
});

test("a sandbox is created, used through every tab and destroyed, and its text stays text", async ({ named }) => {
  const { page, complaints, follow, press, see, fill, row, downloaded } = await signedIn({
    permissions: ["clipboard-read", "clipboard-write"],
  });
  expect(page.url()).toBe(`${origin}/`);
  const box = named();
  await follow("New sandbox");
  await fill({ ID: box.id, "Sleep after": "20m", Labels: "team=a b\nodd==", "Allowed hosts": "a.test" });
  await press("Create");
  for (const name of [/^CPU/, /^Memory/, /^Cost/]) await page.getByRole("img", { name }).waitFor();
  expect(await box.get()).toMatchObject({
    sleepAfter: "20m",
    labels: { team: "a b", odd: "=" },
    network: { allow: ["a.test"] },
  });

  await box.patch({ env: { PEM: "two\nlines" } });
  await follow("Overview");
  await page.reload();
  await follow("Settings");
  await box.patch({ saveEvery: "5s" });
  await fill({ Environment: "A=1", "Sleep after": "soon" });
  await press("Save");
  await see("sleepAfter");
  await fill({ "Sleep after": "1200" });
  await press("Save");
  await see("The settings are saved");
  expect(await box.get()).toMatchObject({ sleepAfter: 1200, saveEvery: "5s", env: { A: "1", PEM: "two\nlines" } });

  await box.patch({ labels: { other: "client" } });
  await fill({ Labels: "mine=1" });
  await press("Save");
  await see("Labels: it has been changed elsewhere");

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

  await page.evaluate(() => navigator.clipboard.writeText("echo pasted-$((2 + 3))"));
  for (const key of ["Control+v", "Enter"]) await page.keyboard.press(key);
  await see("pasted-5");

  await follow("start a job");
  await fill({ Command: "echo begun; sleep 900" });
  await press("Start the job");
  await page.locator("pre", { hasText: "begun" }).waitFor();
  await press("Cancel");
  await see("cancelled");

  await follow("Services");
  await fill({ Name: "web", Command: `echo '${MARKUP}'; python3 -m http.server 8000`, Port: "8000" });
  await press("Add and start");
  await page.locator("pre", { hasText: MARKUP }).waitFor();
  await press("Stop");
  await press("Start");
  await row("web").getByText("running").waitFor();
  await follow("Previews");
  await see(`8000-${box.id}-`);
  await fill({ Port: "9000" });
  await press("Expose");
  await see(`9000-${box.id}-`);
  await follow("Network");
  await press("Allow this host", row("GET b.test/"));
  await see("b.test is allowed");
  expect((await box.get()).network).toEqual({ allow: ["a.test", "b.test"] });

  await press("Sleep");
  await follow("Events");
  await see("It was asked to.");
  await follow("Previews");
  await press("Revoke", row("9000"));
  await see("is revoked");
  expect((await box.get("/ports?all=true")).ports.map(({ port }) => port)).toEqual([8000]);
  await follow("Files");
  await see("From the last save");
  await follow(MARKUP);
  await page.locator("pre", { hasText: MARKUP }).waitFor();
  expect(String(await downloaded(() => press("Download")))).toBe(`${MARKUP}\n`);
  await follow("Checkpoints");
  await follow("Review", row("on request"));
  await see(MARKUP);
  await press("Restore");
  await see("Restored every file");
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
    for (const tab of [
      "Overview",
      "Terminal",
      "Files",
      "Previews",
      "Checkpoints",
      "Network",
      "Events",
      "Services",
      "Jobs",
      "Settings",
      "Processes",
    ]) {
      await follow(tab);
      await page.locator("main nav + *").waitFor();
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

test("files are uploaded, edited, renamed, downloaded and deleted, in a folder of any size", async ({ create }) => {
  const box = await create();
  await box.sh("mkdir many; cd many; seq -w 1100 | xargs touch");
  const { page, complaints, open, follow, press, see, lose, fill, row, downloaded } = await signedIn();
  await open(`${box.id}/files`);
  const saved = Buffer.from("\uFEFFone\r\ntwo\r\n");
  await page.getByLabel("Upload files").setInputFiles({ name: "a b 語.txt", mimeType: "text/plain", buffer: saved });
  await see("Uploaded 1 file.");
  const dataTransfer = await page.evaluateHandle(() => {
    const transfer = new DataTransfer();
    transfer.items.add(new File(["fell"], "dropped"));
    return transfer;
  });
  await page.getByRole("region", { name: "Folder" }).dispatchEvent("drop", { dataTransfer });
  await press("Rename", row(/^dropped/));
  await fill({ "New name": "many" });
  await page.keyboard.press("Enter");
  await see("/workspace/many exists");
  await fill({ "New name": "moved" });
  await page.keyboard.press("Enter");
  await see("dropped is now moved");
  expect(await box.read("moved")).toBe("fell");
  await press("Delete", row("moved"));
  await row("moved").waitFor({ state: "detached" });
  expect(String(await downloaded(() => press("Download", row("many"))))).toContain("1100\0");

  await follow("a b 語.txt");
  await lose("moved is deleted");
  for (const text of ["three\n", "four\n"]) {
    await press("Edit");
    await page.getByRole("textbox").press("Control+End");
    await page.keyboard.type(text);
    await follow("Events");
    await see("created");
    await page.goBack();
    if (text === "four\n") await box.sh("echo other >>a*");
    await press("Save");
    await see(text === "four\n" ? "has changed since you opened it" : "is saved");
    if (text === "three\n") await page.locator("pre", { hasText: "three" }).waitFor();
  }
  expect(await box.sh("cat a*")).toBe("\uFEFFone\r\ntwo\r\nthree\r\nother\n");
  await box.sh("rm a*");
  await page.getByRole("textbox").waitFor();
  await press("Discard");
  await lose("three");

  await open(`${box.id}/files/${encodeURIComponent("/workspace/many")}`);
  for (const left of [900, 700, 500, 300, 100]) await press(`Show more (${left} left)`);
  await row("1100").waitFor();
  expect(complaints).toEqual([]);
});

test("a checkpoint is reviewed line by line past an install, and one file of it is restored", async ({
  create,
  named,
}) => {
  const box = await create();
  await box.sh("mkdir src; seq 3 >src/app; echo old >src/gone");
  await box.post("/checkpoints", { name: "before" });
  await box.sh("sed -i s/2/two/ src/app; rm src/gone; mkdir node_modules; cd node_modules; seq 600 | xargs touch");
  const { page, open, press, see } = await signedIn();
  await open(`${box.id}/checkpoints/before`);
  await see("1 changed, 1 removed, 600 added");
  expect(await page.getByRole("button", { name: "node_modules/ +600" }).getAttribute("aria-expanded")).toBe("false");
  await press("app changed");
  await see("+two");
  await box.sh("echo later >>src/app");
  await see("+later");
  await press("Restore this file");
  await see("0 changed, 1 removed, 600 added");
  expect(await box.sh("cat src/*")).toBe("1\n2\n3\n");

  await press("Fork");
  await page.waitForURL((url) => !url.hash.includes(box.id));
  expect(await named(page.url().split("#/")[1]).read("src/gone")).toBe("old\n");
  await page.goBack();
  await see("Changes since");
  await press("Delete");
  await see("before a restore");
  expect((await box.get("/checkpoints")).checkpoints.map(({ kind }) => kind)).toEqual(["undo"]);
});
