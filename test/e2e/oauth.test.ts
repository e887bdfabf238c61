// A hosted assistant's way in: the official client's OAuth flow, with a person in a browser.
import { once } from "node:events";
import { createServer } from "node:http";
import { Client, StreamableHTTPClientTransport } from "@modelcontextprotocol/client";
import { expect, onTestFinished, test } from "vitest";
import { newPage } from "./browser.ts";
import { origin, send, until } from "./client.ts";
import { textFrom } from "./mcp-client.ts";
import { bearing, newTenant, operator } from "./tenant.ts";

/** A client that has been refused, and has sent its user to the page of consent. */
async function begin(query) {
  const callback = createServer((_request, response) => response.end("Connected")).listen(0, "127.0.0.1");
  await once(callback, "listening");
  onTestFinished(() => void callback.close());
  const redirectUrl = `http://127.0.0.1:${callback.address().port}/callback`;
  const [kept, page] = [{}, await newPage()];
  const authProvider = {
    redirectUrl,
    clientMetadata: {
      client_name: "<b>Assistant</b>",
      redirect_uris: [redirectUrl],
      token_endpoint_auth_method: "none",
      grant_types: ["authorization_code", "refresh_token"],
    },
    redirectToAuthorization: (url) => page.goto(String(url)),
  };
  for (const name of ["clientInformation", "tokens", "codeVerifier", "discoveryState"]) {
    authProvider[name] = () => kept[name];
    authProvider[`save${name[0].toUpperCase()}${name.slice(1)}`] = (value) =>
      void Object.assign(kept, { [name]: value });
  }
  const transport = () => new StreamableHTTPClientTransport(new URL(`${origin}/mcp${query}`), { authProvider });
  const first = transport();
  await expect(new Client({ name: "test", version: "1" }).connect(first)).rejects.toThrow();
  const answer = async (button) => {
    await page.getByRole("button", { name: button }).click();
    await page.waitForURL(`${redirectUrl}?*`);
    return new URL(page.url()).searchParams;
  };
  const connect = async (parameters) => {
    if (parameters) await first.finishAuth(parameters);
    const client = new Client({ name: "test", version: "1" });
    await client.connect(transport());
    return client;
  };
  const exchange = (code, verifier) =>
    fetch(`${origin}/oauth/token`, {
      method: "POST",
      body: new URLSearchParams({
        grant_type: "authorization_code",
        code,
        code_verifier: verifier,
        client_id: kept.clientInformation.client_id,
        redirect_uri: redirectUrl,
      }),
    });
  return { page, kept, answer, connect, exchange };
}

test("a user approves with a key, and the client has one sandbox for as long as that key lasts", async () => {
  const tenant = await newTenant();
  const { page, kept, answer, connect } = await begin("?sandbox=work");
  await page.getByRole("heading", { name: "Let <b>Assistant</b> use a sandbox?" }).waitFor();
  expect(await page.getByLabel("Sandbox").inputValue()).toBe("work");
  await page.getByLabel("API key").fill("wrong");
  await page.getByRole("button", { name: "Allow" }).click();
  await page.getByText("The API key is wrong").waitFor();
  await page.getByLabel("API key").fill(tenant.key);
  const client = await connect(await answer("Allow"));

  expect(await textFrom(client, "run_command", { command: "echo hello >greeting" })).toContain("exit code 0");
  expect(await tenant.client.sandbox("work").readText("greeting")).toBe("hello\n");
  expect(
    (await client.listTools()).tools.filter(({ name, inputSchema }) => name === "fork" || inputSchema.properties.fork),
  ).toEqual([]);
  const token = kept.tokens.access_token;
  const statusAt = async (path) =>
    (await fetch(origin + path, { method: "POST", body: "{}", ...bearing(kept.tokens.access_token) })).status;
  expect([
    await statusAt("/mcp?sandbox=other"),
    (await send("GET", "/sandboxes/work", undefined, bearing(token))).status,
  ]).toEqual([401, 401]);
  expect(await Array.fromAsync(tenant.client.audit({ sandbox: "work" }))).toContainEqual(
    expect.objectContaining({ operation: "approveClient", keyId: tenant.keyId }),
  );

  kept.tokens.access_token = `${token.slice(0, -4)}gone`;
  expect(await textFrom(await connect(), "read_file", { path: "greeting" })).toContain("hello");
  expect(kept.tokens.access_token).not.toMatch(/gone$/);
  expect(await statusAt("/mcp")).not.toBe(401);
  await operator.revokeKey(tenant.id, tenant.keyId);
  await until(async () => (await statusAt("/mcp")) === 401, 30_000);
});

test("a denial gives no code, and a code works once and only with its verifier", async () => {
  const { key } = await newTenant();
  const { page, kept, answer, exchange } = await begin("");
  const consent = page.url();
  expect((await answer("Deny")).get("error")).toBe("access_denied");
  await page.goto(consent);
  await page.getByLabel("API key").fill(key);
  const code = (await answer("Allow")).get("code");
  const statuses = [];
  for (const verifier of ["x".repeat(43), kept.codeVerifier, kept.codeVerifier])
    statuses.push((await exchange(code, verifier)).status);
  expect(statuses).toEqual([400, 200, 400]);
  const elsewhere = new URL(consent);
  elsewhere.searchParams.set("redirect_uri", "https://other.example/");
  expect((await fetch(elsewhere, { redirect: "manual" })).status).toBe(400);
});
