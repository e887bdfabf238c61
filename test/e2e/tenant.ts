import { onTestFinished } from "vitest";
import { Sandloft } from "../../src/sdk/client.ts";
import { API_KEY } from "../wrangler.ts";
import { origin, unique } from "./client.ts";

export const clientOf = (apiKey) => new Sandloft({ url: origin, apiKey, retries: 0 });
export const operator = clientOf(API_KEY);
export const bearing = (key, more) => ({ headers: { authorization: `Bearer ${key}`, ...more } });

/** With a key that can do everything. It is deleted when the test ends. */
export async function newTenant(limits) {
  const { id } = await operator.createTenant(unique("tenant"), limits);
  onTestFinished(() =>
    operator.deleteTenant(id).catch(({ code }) => code === "TENANT_NOT_FOUND" || Promise.reject(code)),
  );
  const { key, id: keyId } = await operator.createKey(id);
  return { id, key, keyId, client: clientOf(key) };
}
