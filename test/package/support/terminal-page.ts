import { cpSync } from "node:fs";
import { createRequire } from "node:module";
import { dirname, join } from "node:path";
import type { Terminal } from "@xterm/xterm";
import type { Page } from "playwright-core";
import type { SandboxAddon } from "../../../src/xterm/index.ts";

/** What fixtures/terminal.html puts on its window. */
declare global {
  const terminal: Terminal;
  const addon: SandboxAddon;
  const events: string[];
}

/** Gives a project a terminal route and a page with the installed addon. Returns the arguments that serve them. */
export function addTerminalPage(dir: string): string[] {
  const fixtures = join(import.meta.dirname, "..", "fixtures");
  const xterm = dirname(createRequire(import.meta.url).resolve("@xterm/xterm/package.json"));
  const copies = {
    "src/terminal.ts": join(fixtures, "terminal-worker.ts"),
    "public/index.html": join(fixtures, "terminal.html"),
    "public/xterm.mjs": join(xterm, "lib", "xterm.mjs"),
    "public/xterm.css": join(xterm, "css", "xterm.css"),
    "public/addon": dirname(createRequire(join(dir, "package.json")).resolve("sandloft/xterm")),
  };
  for (const [name, source] of Object.entries(copies)) cpSync(source, join(dir, name), { recursive: true });
  return ["src/terminal.ts", "--assets", "public"];
}

export class TerminalPage {
  readonly page: Page;

  constructor(page: Page) {
    this.page = page;
  }

  /** Each report of the addon's so far, as "state", "state: error" or "exit code". */
  readonly events = (): Promise<string[]> => this.page.evaluate(() => events);

  readonly state = (): Promise<string> => this.page.evaluate(() => addon.state);

  /** The lines that are not empty, scrollback included. */
  readonly lines = (): Promise<string[]> =>
    this.page.evaluate(() => {
      const buffer = terminal.buffer.active;
      const rows = Array.from({ length: buffer.length }, (_, row) => buffer.getLine(row)?.translateToString(true));
      return rows.map((text) => text?.trim() ?? "").filter(Boolean);
    });

  connect(sandboxId: string, sessionId: string): Promise<void> {
    return this.page.evaluate((target) => addon.connect(target), { sandboxId, sessionId });
  }

  async enter(line: string): Promise<void> {
    await this.page.keyboard.type(`${line}\n`);
  }
}
