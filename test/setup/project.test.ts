import { mkdtempSync, readFileSync, rmSync, statSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { beforeEach, describe, expect, onTestFinished, test, vi } from "vitest";
import { loadProject } from "../../scripts/project.ts";

const KEY = /^e2b_[0-9a-f]{40}$/;

beforeEach(() => {
  const quiet = vi.spyOn(console, "error").mockImplementation(() => {});
  return () => quiet.mockRestore();
});

function folder(files: Record<string, string>): string {
  const dir = mkdtempSync(join(tmpdir(), "sandloft-project-"));
  onTestFinished(() => rmSync(dir, { recursive: true }));
  for (const [name, text] of Object.entries({ "wrangler.toml": 'name = "app"\n', ...files })) {
    writeFileSync(join(dir, name), text);
  }
  return dir;
}

describe("a project's API key", { timeout: 30_000 }, () => {
  test("is made once, in a file that only its owner reads", () => {
    const dir = folder({});
    const { apiKey } = loadProject(dir, []);
    expect(apiKey).toMatch(KEY);
    expect(loadProject(dir, []).apiKey).toBe(apiKey);
    expect(statSync(join(dir, ".dev.vars")).mode & 0o777).toBe(0o600);
  });

  test.each(["SANDLOFT_API_KEY=mine", '\uFEFFSANDLOFT_API_KEY="mine"\r\n', "A=1\r\nexport SANDLOFT_API_KEY = 'mine'"])(
    "is taken from %j, which is left alone",
    (text) => {
      const dir = folder({ ".dev.vars": text });
      expect(loadProject(dir, []).apiKey).toBe("mine");
      expect(readFileSync(join(dir, ".dev.vars"), "utf8")).toBe(text);
    },
  );

  test.each([
    ["A=1", "A=1\nSANDLOFT_API_KEY=KEY\n"],
    ["\uFEFFA=1\r\nB=2", "\uFEFFA=1\r\nB=2\r\nSANDLOFT_API_KEY=KEY\r\n"],
    ['SANDLOFT_API_KEY=""\r\nA=1\r\n', "SANDLOFT_API_KEY=KEY\r\nA=1\r\n"],
    ["# SANDLOFT_API_KEY=old\n", "# SANDLOFT_API_KEY=old\nSANDLOFT_API_KEY=KEY\n"],
  ])("is added to %j", (before, after) => {
    const dir = folder({ ".dev.vars": before });
    const { apiKey } = loadProject(dir, []);
    expect(apiKey).toMatch(KEY);
    expect(readFileSync(join(dir, ".dev.vars"), "utf8")).toBe(after.replace("=KEY", `=${apiKey}`));
  });

  test("goes into a .env, which a new .dev.vars would hide", () => {
    const dir = folder({ ".env": "A=1\n" });
    const { apiKey } = loadProject(dir, []);
    expect(readFileSync(join(dir, ".env"), "utf8")).toBe(`A=1\nSANDLOFT_API_KEY=${apiKey}\n`);
  });
});

describe("wrangler's arguments", { timeout: 30_000 }, () => {
  test("point previews at the chosen port", () => {
    expect(loadProject(folder({}), ["--port", "9000"]).args).toContain("PREVIEW_HOSTNAME:localhost:9000");
  });

  test.each<Record<string, string>>([
    { ".dev.vars": "PREVIEW_HOSTNAME=example.test" },
    { "wrangler.toml": 'name = "app"\n[vars]\nPREVIEW_HOSTNAME = "example.test"' },
  ])("leave the preview host of %j alone", (files) => {
    expect(loadProject(folder(files), []).args.join(" ")).not.toContain("PREVIEW_HOSTNAME");
  });

  test("need a real port", () => {
    expect(() => loadProject(folder({}), ["--port=http"])).toThrow("1 to 65535");
  });
});
