// The dashboard's pages about more than one sandbox.
import { expect, onTestFinished } from "vitest";
import { send, test, unique, until } from "./client.ts";
import { signedIn } from "./dashboard-page.ts";
import { clientOf, operator } from "./tenant.ts";

test("the list is searched and sorted in its address, fits a phone, and a spent budget is raised there", async ({
  create,
}) => {
  const run = unique("run");
  const boxes = [await create({ labels: { run, long: "x".repeat(500) } }), await create({ labels: { run } })];
  const [spent] = boxes;
  await spent.patch({ budgetUsd: 1e-9 });
  await until(async () => (await spent.state()) === "asleep");
  const { page, press, see, fill, row } = await signedIn({ viewport: { width: 375, height: 700 } });
  await fill({ "Search by ID or label": run.toUpperCase() });
  await page.waitForURL(/search=/);
  await page.getByLabel("Order").selectOption("id");
  await page.waitForURL(/sort=id/);
  await page.reload();
  await expect.poll(() => page.locator("td .name").allTextContents()).toEqual(boxes.map(({ id }) => id).sort());
  expect((await page.getByRole("link", { name: spent.id }).boundingBox()).height).toBeLessThan(25);
  expect(await page.evaluate(() => document.documentElement.scrollWidth)).toBe(375);

  await row(spent.id).getByText("over budget").waitFor();
  await press("Raise budget");
  await fill({ "New budget in dollars": "2.5" });
  await press("Raise");
  await see("is now $2.5000");
  expect(await spent.sh("echo up")).toBe("up\n");
});

test("a tenant is added and given a key, makes a volume and a template, and sees only its own", async () => {
  const id = unique("tenant");
  onTestFinished(() => send("DELETE", `/tenants/${id}`));
  const boss = await signedIn();
  await boss.follow("Tenants");
  await boss.fill({ ID: id, "Monthly budget in dollars": "7" });
  await boss.press("Add the tenant");
  await boss.press("Make the key");
  const key = await boss.page.locator(".secret").textContent();

  const { page, complaints, follow, press, see, fill, row } = await signedIn({}, key);
  await follow("Volumes");
  await fill({ Name: "data" });
  await press("Create a volume");
  await row("data").waitFor();
  await follow("Templates");
  await fill({ Name: "base", "Or commands to run": "echo built-$((6 * 7)) | tee made" });
  await press("Make it");
  await see("built-42");
  await follow("Use", row("base"));
  await fill({ ID: "dev", Volumes: "data:/data", Labels: "team=red" });
  await press("Create");
  await page.getByRole("heading", { name: /^dev/ }).waitFor();
  expect((await clientOf(key).sandbox("dev").exec("cat made; ls -d /data")).stdout).toBe("built-42\n/data\n");
  await press("Sleep");
  await page.getByRole("button", { name: "Wake" }).waitFor();
  await follow("Audit");
  await row("cat made").waitFor();
  await follow("Costs");
  await follow("team=red");
  await expect.poll(() => page.locator("td .name").allTextContents()).toEqual(["dev"]);
  expect(await page.getByRole("link", { name: "Tenants" }).count()).toBe(0);

  await boss.press("Revoke");
  await boss.see("No keys yet");
  await boss.follow("Act for this tenant");
  await boss.follow("Volumes");
  await boss.row("data").getByRole("link", { name: "dev" }).waitFor();
  expect([(await operator.getTenant(id)).monthlyBudgetUsd, complaints, boss.complaints]).toEqual([7, [], []]);
});
