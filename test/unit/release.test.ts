// Facts that have to stand in more than one file.
import { readFileSync } from "node:fs";
import { expect, test } from "vitest";
import { AGENT_PATH, AGENT_PORT, VERSION } from "../../src/protocol/wire.ts";

const root = JSON.parse(readFileSync("package.json", "utf8"));

test("the package, the protocol and the image agree on the release, the port and the agent's path", () => {
  const dockerfile = readFileSync("container/Dockerfile", "utf8");
  expect(root.version).toBe(VERSION);
  for (const text of [`SANDBOX_VERSION=${VERSION}\n`, `EXPOSE ${AGENT_PORT}\n`, `--outfile ${AGENT_PATH} `])
    expect(dockerfile).toContain(text);
});

test("the agent is built with the packages that it is checked with", () => {
  const agent = JSON.parse(readFileSync("container/package.json", "utf8")).dependencies;
  expect({ ...root.dependencies, ...root.devDependencies }).toMatchObject(agent);
});

test("a new project keeps tokens out of its logs, and its own zone behind the firewall", () => {
  const config = readFileSync("wrangler.toml", "utf8");
  expect(config).toMatch(/^redact_query_string = true$/m);
  expect(config).toMatch(/^ +"global_fetch_strictly_public",$/m);
});

test("the clients are of this release, and the JavaScript one has the packages that it is tested with", () => {
  const client = JSON.parse(readFileSync("clients/javascript/package.json", "utf8"));
  expect(root).toMatchObject({ version: client.version, dependencies: client.dependencies });
  expect(readFileSync("clients/python/pyproject.toml", "utf8")).toContain(`version = "${VERSION}"`);
});
