import { text } from "node:stream/consumers";
import WebSocket from "ws";
import { messageOf } from "../protocol/errors.ts";
import { TENANT_HEADER } from "../protocol/wire.ts";
import { findTarget } from "./connection.ts";
import { CliError } from "./errors.ts";
import type { Host } from "./host.ts";

/** Resolves once it is open, and paused, so that nothing is missed before the caller listens. */
export function open(host: Host, id: string, route: string): Promise<WebSocket> {
  const { url, apiKey } = findTarget(host);
  const tenant = process.env.SANDLOFT_TENANT;
  const headers = {
    authorization: `Bearer ${apiKey.split(",")[0]?.trim()}`,
    ...(tenant && { [TENANT_HEADER]: tenant }),
  };
  const socket = new WebSocket(`${url.replace(/\/+$/, "")}/v1/sandboxes/${encodeURIComponent(id)}${route}`, {
    headers,
  });
  return new Promise((resolve, reject) => {
    socket.on("open", () => {
      socket.pause();
      resolve(socket);
    });
    socket.on("error", (error) =>
      reject(new CliError(`${url} gave no answer (${messageOf(error) || Object(error).code}).`)),
    );
    socket.on("unexpected-response", async (request, response) => {
      const body = await text(response)
        .then(JSON.parse)
        .catch(() => undefined);
      reject(new CliError(body?.error?.message ?? `The answer was a ${response.statusCode}.`));
      request.destroy();
    });
  });
}
