// E2B's own SDKs, with every address that they know pointing at the local Worker.
import { Sandbox } from "@e2b/code-interpreter";
import { onTestFinished } from "vitest";
import { API_KEY } from "../wrangler.ts";
import { origin } from "./client.ts";

Object.assign(process.env, {
  E2B_API_URL: origin,
  E2B_SANDBOX_URL: origin,
  E2B_VOLUME_API_URL: origin,
  E2B_DOMAIN: `localhost:${new URL(origin).port}`,
  E2B_API_KEY: API_KEY,
});

/** A sandbox that is killed when the test ends. */
export async function create(options = {}, Class = Sandbox) {
  const sandbox = await Class.create(options);
  onTestFinished(() => sandbox.kill().then(() => {}));
  return sandbox;
}

export const stdoutOf = async (sandbox, ...args) => (await sandbox.commands.run(...args)).stdout;
