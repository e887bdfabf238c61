import { mkdirSync, mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { describe, expect, onTestFinished, test } from "vitest";
import { isInstalled } from "../../scripts/dependencies.ts";
import { freeGateway } from "../../scripts/engine/network.ts";
import { isCurrentNode } from "../../scripts/node.mjs";
import { tally } from "../../scripts/tally.ts";

test("a current Node is one that runs wrangler and strips types", () => {
  const versions = ["20.20.2", "22.18.0", "22.19.0", "23.5.0", "24.0.0"];
  expect(versions.filter((version) => isCurrentNode(version))).toEqual(["22.19.0", "24.0.0"]);
});

describe("node_modules", () => {
  const native = (os: string) => ({ version: "1.0.0", optional: true, os: [os], cpu: ["x64"] });
  const lock = {
    "": {},
    "node_modules/a": { version: "1.0.0" },
    "node_modules/b-linux-x64": native("linux"),
    "node_modules/b-linux-x64-musl": native("linux"),
    "node_modules/b-darwin-x64": native("darwin"),
  };

  test.each([
    ["is kept when it matches", { a: "1.0.0", "b-linux-x64": "1.0.0" }, true],
    ["is stale with another version", { a: "0.9.0", "b-linux-x64": "1.0.0" }, false],
    ["is stale with a package missing", { "b-linux-x64": "1.0.0" }, false],
    ["is stale when installed for another system", { a: "1.0.0", "b-darwin-x64": "1.0.0" }, false],
  ])("%s", (_, versions, expected) => {
    const dir = mkdtempSync(join(tmpdir(), "sandloft-modules-"));
    onTestFinished(() => rmSync(dir, { recursive: true }));
    const installed = Object.entries(versions).map(([name, version]) => [`node_modules/${name}`, { version }]);
    mkdirSync(join(dir, "node_modules"));
    writeFileSync(join(dir, "package-lock.json"), JSON.stringify({ packages: lock }));
    const record = JSON.stringify({ packages: Object.fromEntries(installed) });
    writeFileSync(join(dir, "node_modules", ".package-lock.json"), record);
    expect(isInstalled(dir, { os: "linux", cpu: "x64" })).toBe(expected);
  });
});

test("the bridge avoids networks that the host already routes", () => {
  expect(freeGateway(["default", "0.0.0.0/1"], 0)).toBe("172.30.0.1");
  expect(freeGateway(["172.30.2.0/24", "172.30.5.9"], 0)).toBe("172.30.8.1");
  expect(freeGateway(["172.16.0.0/12"], 1)).toBe("10.213.4.1");
  expect(() => freeGateway(["172.16.0.0/12", "10.0.0.0/8"], 0)).toThrow("free /22");
});

test("the count of tests leaves out skipped ones, and never hides a failed run", () => {
  const report = `<testcase name="a" /><testcase classname="f" name="b"><failure message="no" /></testcase>
    <testcase name="c"><skipped /></testcase>`;
  expect(tally(report, 1)).toEqual({ passed: 1, failures: ["b: no"] });
  expect(tally('<testcase name="a" />', 0)).toEqual({ passed: 1, failures: [] });
  expect(tally('<testcase name="a" />', 1)).toEqual({ passed: 1, failures: ["exit code 1, outside any test"] });
});
