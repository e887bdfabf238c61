import { mkdtempSync, readFileSync, rmSync, statSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { beforeEach, describe, expect, onTestFinished, test, vi } from "vitest";
import { missingFlags } from "../../scripts/compatibility.ts";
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

  test.each([
    [["--port", "8787"], "", false],
    [["--port", "9000"], "", true],
    [["--port", "9000", "--inspector-port", "9300"], "", false],
    [["--port", "9000"], "[dev]\ninspector_port = 9300", false],
  ])("leave the inspector's port to the system, for %j and %j: %s", (args, more, expected) => {
    const project = loadProject(folder({ "wrangler.toml": `name = "app"\n${more}` }), args);
    expect(project.args.join(" ").includes("--inspector-port 0")).toBe(expected);
  });

  test.each([
    ["2025-05-06", ["nodejs_compat"], [], "nodejs_compat containers_pid_namespace"],
    ["2025-05-06", ["containers_pid_namespace"], [], undefined],
    ["2025-05-06", ["containers_pid_namespace"], ["--compatibility-flag", "a", "b"], "containers_pid_namespace"],
    ["2026-04-01", ["a"], [], undefined],
    ["2026-04-01", ["a", "no_containers_pid_namespace"], [], "a"],
    ["2026-04-01", ["a"], ["--compatibilityDate=2026-03-31"], "a containers_pid_namespace"],
  ])("give containers their own process IDs, for %s with %j and %j", (date, flags, args, expected) => {
    const text = `name = "app"\ncompatibility_date = "${date}"\ncompatibility_flags = ${JSON.stringify(flags)}`;
    const line = loadProject(folder({ "wrangler.toml": text }), args).args.join(" ");
    expect(line.split(" --compatibility-flags ")[1]).toBe(expected);
  });

  test("may not take those away", () => {
    const args = ["--compatibility-flags=no_containers_pid_namespace"];
    expect(() => loadProject(folder({}), args)).toThrow("Leave out no_containers_pid_namespace");
  });

  test("need a real port", () => {
    expect(() => loadProject(folder({}), ["--port=http"])).toThrow("1 to 65535");
  });
});

describe("the flags that a 0.x project needs", () => {
  const OPTIONAL = [
    "containers_pid_namespace",
    "enable_ctx_exports",
    "enhanced_error_serialization",
    "enable_request_signal",
    "request_signal_passthrough",
  ];
  const without = (absent: string) =>
    missingFlags({ date: "2025-05-06", flags: ["nodejs_compat", ...OPTIONAL].filter((flag) => flag !== absent) });

  test.each(OPTIONAL)("name %s when it is missing", (flag) => {
    expect(without(flag)).toEqual([expect.stringContaining(`Add "${flag}" to compatibility_flags`)]);
  });

  test("stop the start when nodejs_compat is missing", () => {
    expect(() => without("nodejs_compat")).toThrow('Add "nodejs_compat"');
  });

  test("are all there in this repository's configuration", () => {
    const text = readFileSync(new URL("../../wrangler.toml", import.meta.url), "utf8");
    const dir = folder({ "wrangler.toml": text.slice(0, text.indexOf("\n[")) });
    expect(missingFlags(loadProject(dir, []).compatibility)).toEqual([]);
  });
});
