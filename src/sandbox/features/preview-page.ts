import { type ErrorCode, errorBody, SandloftError, STATUS_OF } from "../../protocol/errors.ts";
import { escapeHtml } from "../../protocol/format.ts";
import { HEADER } from "../../protocol/wire.ts";

/** For a visitor, who can do nothing with the owner's remedy. */
const PAGES: Partial<Record<ErrorCode, [title: string, text: string]>> = {
  INVALID_TOKEN: ["Unknown link", "This preview link is mistyped, or is no longer shared."],
  STALE_PREVIEW_URL: ["This link is closed", "It stays closed until its owner exposes the port again."],
  PRIVATE_PREVIEW: ["This preview is private", "Ask its owner for a link, or open it from their site."],
  SANDBOX_ASLEEP: ["This app is asleep", "Its owner has to start it again. The link will then work."],
  APP_PAUSED: ["This app is paused", "Try again later."],
  SERVICE_NOT_RESPONDING: ["Not listening yet", "The app has not answered. This page tries again by itself."],
};
const STYLE =
  ":root{color-scheme:light dark}body{font:1rem/1.5 system-ui;max-width:32rem;margin:20vh auto;padding:1rem}small{opacity:.65}";

export function unknownPreview(): SandloftError {
  return new SandloftError("INVALID_TOKEN", "This preview URL is unknown, or was revoked.");
}

/** Failures that are about the visitor's own request or link. Any other is the owner's business. */
const VISITORS_OWN: ErrorCode[] = [
  "INVALID_TOKEN",
  "PRIVATE_PREVIEW",
  "STALE_PREVIEW_URL",
  "SERVICE_NOT_RESPONDING",
  "FORBIDDEN",
  "UNAUTHORIZED",
  "VALIDATION_FAILED",
];

/** A failure as a visitor may hear of it: with no budget, cap, setting or message of the owner's. */
export function forVisitor(error: unknown): SandloftError {
  const { code, message } = errorBody(error);
  if (code === "SANDBOX_ASLEEP") return new SandloftError(code, "The app is asleep.");
  return VISITORS_OWN.includes(code)
    ? new SandloftError(code, message)
    : new SandloftError("APP_PAUSED", "The app is paused.");
}

/** Why a preview was not served: a page for a browser, and JSON for anything else. */
export function previewFailure(error: unknown, request: Request): Response {
  const { message, code } = forVisitor(error);
  const init = {
    status: STATUS_OF[code],
    headers: { "cache-control": "no-store", vary: "accept", [HEADER.refused]: code },
  };
  if (!request.headers.get("accept")?.includes("text/html")) return Response.json({ error: message, code }, init);
  const [title, text] = PAGES[code] ?? ["This request was refused", ""];
  const refresh =
    code === "SERVICE_NOT_RESPONDING" && request.method === "GET" ? '<meta http-equiv="refresh" content="2">' : "";
  const detail = escapeHtml(message);
  const page = `<!doctype html><html lang="en"><meta name="viewport" content="width=device-width">${refresh}<title>${title}</title><style>${STYLE}</style><h1>${title}</h1><p>${text}</p><small>${detail}</small></html>`;
  return new Response(page, { ...init, headers: { ...init.headers, "content-type": "text/html; charset=utf-8" } });
}

/** Goes on to an address of its own origin, and leaves no step in the browser's history. */
export function forwardingPage(address: string, headers: Headers): Response {
  headers.set("content-type", "text/html; charset=utf-8");
  const page = `<!doctype html><html lang="en"><meta http-equiv="refresh" content="0;url=${escapeHtml(address)}"><title>Opening</title></html>`;
  return new Response(page, { headers });
}
