// The addon's tests. They are a part of the tarball's file so as to share its install, which is the slow step.
import { randomUUID } from "node:crypto";
import { type Browser, chromium } from "playwright-core";
import { afterAll, beforeAll, expect, onTestFinished, test } from "vitest";
import { which } from "../../../scripts/common.mjs";
import { DevServer } from "./dev-server.ts";
import { SET_UP_MS } from "./install.ts";
import { Relay } from "./relay.ts";
import { addTerminalPage, TerminalPage } from "./terminal-page.ts";

const SANDBOX = "terminals";
const LOST = expect.stringMatching(/^disconnected: .*closed with code 1006/);

function eventually<T>(read: () => Promise<T>): ReturnType<typeof expect.poll<Promise<T>>> {
  return expect.poll(read, { timeout: 30_000, interval: 25 });
}

export function addonTests(dir: string): void {
  let server: DevServer;
  let browser: Browser;

  beforeAll(async () => {
    const executablePath = which("chromium");
    if (!executablePath) throw new Error("These tests need chromium on PATH.");
    browser = await chromium.launch({ executablePath });
    server = await DevServer.start(dir, ...addTerminalPage(dir));
    await server.post("/v1/sandboxes", { id: SANDBOX });
  }, SET_UP_MS);

  afterAll(() => Promise.all([browser?.close(), server?.stop()]), SET_UP_MS);

  async function newSession(): Promise<string> {
    const id = randomUUID();
    await server.post(`/v1/sandboxes/${SANDBOX}/sessions`, { id });
    return id;
  }

  /** Opens the page through a relay, with its timers under the test's control once paused. */
  async function openPage(query = ""): Promise<{ view: TerminalPage; relay: Relay }> {
    const relay = new Relay();
    const page = await browser.newPage();
    const errors: Error[] = [];
    page.on("pageerror", (error) => errors.push(error));
    onTestFinished(async () => {
      await page.close();
      relay.close();
      expect(errors).toEqual([]);
    });
    await page.clock.install({ time: 0 });
    await page.goto(`http://127.0.0.1:${await relay.listen(server.port)}/?${query}`);
    return { view: new TerminalPage(page), relay };
  }

  async function openShell(query = ""): Promise<{ view: TerminalPage; relay: Relay; session: string }> {
    const [{ view, relay }, session] = await Promise.all([openPage(query), newSession()]);
    await view.connect(SANDBOX, session);
    await eventually(view.events).toEqual(["connecting", "connected"]);
    await eventually(view.lines).toContainEqual(expect.stringMatching(/[#$]$/));
    return { view, relay, session };
  }

  test("types into a shell, and shows its output", async () => {
    const { view, session } = await openShell();
    await view.enter("echo $TERM $((6 * 7)) é");
    await eventually(view.lines).toContain("xterm-256color 42 é");
    await view.connect(SANDBOX, session);
    expect(await view.events()).toEqual(["connecting", "connected"]);
    expect(await view.page.evaluate(() => [addon.sandboxId, addon.sessionId])).toEqual([SANDBOX, session]);
  });

  test("gives the shell its size at first, and after a resize", async () => {
    const { view } = await openShell();
    await view.enter("stty size");
    await eventually(view.lines).toContain("30 100");
    await view.page.evaluate(() => terminal.resize(132, 43));
    await view.enter("stty size");
    await eventually(view.lines).toContain("43 132");
  });

  test("sends a mouse report that is not UTF-8 byte for byte", async () => {
    const { view } = await openShell();
    await view.enter(String.raw`stty -icanon -echo; printf '\e[?9h%s\n' listening; head -c 6 | od -An -tx1`);
    await eventually(view.lines).toContain("listening");
    const screen = view.page.locator(".xterm-screen");
    // The last column, 100, is sent as 32 + 100.
    await screen.click({ position: { x: ((await screen.boundingBox())?.width ?? 0) - 2, y: 2 } });
    await eventually(view.lines).toContain("1b 5b 4d 20 84 21");
  });

  test("sends a large paste whole", async () => {
    const { view } = await openShell();
    await view.enter("stty -icanon -echo; echo listening; head -c 200000 | wc -m");
    await eventually(view.lines).toContain("listening");
    await view.page.evaluate(() => terminal.paste("é".repeat(100_000)));
    await eventually(view.lines).toContain("100000");
  });

  test("reconnects to the same shell, and shows each line once", async () => {
    const { view, relay } = await openShell();
    // The query for the cursor's position is in the replay too, where it must not be answered again.
    await view.enter(String.raw`kept=yes; seq 50; printf '\e[6n'; read -sd R; echo asked`);
    await eventually(view.lines).toContain("asked");
    await view.enter("until [ -e /tmp/offline ]; do sleep .05; done; echo missed; touch /tmp/printed");
    await eventually(view.lines).toContainEqual(expect.stringContaining("printed"));

    await view.page.clock.pauseAt(3_600_000);
    relay.cut();
    await eventually(view.state).toBe("disconnected");
    const command = "touch /tmp/offline; until [ -e /tmp/printed ]; do sleep .05; done";
    await server.post(`/v1/sandboxes/${SANDBOX}/exec`, { command });
    await view.page.clock.resume();

    await eventually(view.events).toEqual(["connecting", "connected", LOST, "connecting", "connected"]);
    await view.enter("echo kept=$kept");
    await eventually(view.lines).toContain("kept=yes");
    const numbers = Array.from({ length: 50 }, (_, index) => String(index + 1));
    const output = (await view.lines()).filter((line) => /^[\w=]+$/.test(line));
    expect(output).toEqual([...numbers, "asked", "missed", "kept=yes"]);
  });

  test("stays disconnected after the shell exits, until it is asked for a new one", async () => {
    const { view, session } = await openShell();
    await view.enter("old=yes; exit 3");
    await eventually(view.events).toContain("exit 3");
    await view.page.clock.fastForward(60_000);
    expect(await view.events()).toEqual(["connecting", "connected", "disconnected", "exit 3"]);

    await view.connect(SANDBOX, session);
    await eventually(view.state).toBe("connected");
    await view.enter("echo old=$old.");
    await eventually(view.lines).toContain("old=.");
  });

  test("moves to another session, with a clear screen", async () => {
    const { view, session } = await openShell();
    await view.enter("echo first");
    await eventually(view.lines).toContain("first");
    await view.connect(SANDBOX, await newSession());
    await eventually(view.state).toBe("connected");
    expect(await view.lines()).not.toContain("first");
    await view.connect(SANDBOX, session);
    await eventually(view.lines).toContain("first");
  });

  test("retries ten times, after 1 s doubling to 32 s", async () => {
    const { view, relay } = await openShell();
    await view.page.clock.pauseAt(3_600_000);
    relay.open = false;
    relay.cut();
    const tries = async (): Promise<number> => (await view.events()).filter((event) => event === "connecting").length;
    for (const [index, seconds] of [1, 2, 4, 8, 16, 32, 32, 32, 32, 32].entries()) {
      await eventually(view.state).toBe("disconnected");
      await view.page.clock.fastForward(seconds * 1000 - 1);
      expect(await tries()).toBe(index + 1);
      await view.page.clock.fastForward(1);
      expect(await tries()).toBe(index + 2);
    }
    await eventually(view.events).toContainEqual(expect.stringContaining("disconnected: Gave up after 10 retries"));
    await view.page.clock.fastForward(600_000);
    expect(await tries()).toBe(11);
  });

  test.each([
    ["with reconnect off", "once", () => {}],
    ["after disconnect()", "", () => addon.disconnect()],
    ["after the terminal is disposed of", "", () => terminal.dispose()],
  ])("does not retry %s", async (_name, query, act) => {
    const { view, relay } = await openShell(query);
    await view.page.clock.pauseAt(3_600_000);
    relay.cut();
    await eventually(view.state).toBe("disconnected");
    await view.page.evaluate(act);
    await view.page.clock.fastForward(60_000);
    expect(await view.events()).toEqual(["connecting", "connected", LOST]);
  });

  test.each([
    ["a shell that cannot start", "once&shell=/no/such/shell", /^disconnected: The terminal could not start: ./],
    ["a URL that is not a WebSocket's", "origin=ftp://localhost", /^disconnected: .*ftp/],
  ])("reports %s", async (_name, query, report) => {
    const { view } = await openPage(query);
    await view.connect(SANDBOX, await newSession());
    await eventually(view.events).toContainEqual(expect.stringMatching(report));
  });
}
