import { Hono } from "hono";
import { randomName } from "../../protocol/bytes.ts";
import { DOCS_SCRIPT, DOCS_STYLE, SCRIPT, STYLE } from "./built.ts";

const ICON =
  '<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 16 16"><path d="M8 1 1 7v8h14V7z" fill="#c9802b"/></svg>';
const COMMON = { "x-content-type-options": "nosniff", "referrer-policy": "no-referrer", "cache-control": "no-cache" };
const FILES: Record<string, [type: string, text: string]> = {
  "/dashboard.js": ["text/javascript", SCRIPT],
  "/dashboard.css": ["text/css", STYLE],
  "/docs.js": ["text/javascript", DOCS_SCRIPT],
  "/docs.css": ["text/css", DOCS_STYLE],
  "/icon.svg": ["image/svg+xml", ICON],
};

/** The dashboard's files. They hold no data: the page asks for the key, and calls the API like any client. */
export const dashboard = new Hono();

dashboard.get("/", (context) => {
  // For the style sheets that xterm.js makes as it runs.
  const nonce = randomName(26);
  const policy = `default-src 'none'; script-src 'self'; style-src 'self' 'nonce-${nonce}'; img-src 'self' blob:; connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'`;
  const page = `<!doctype html><html lang="en"><meta name="viewport" content="width=device-width"><title>Sandloft</title>
<link rel="icon" href="/icon.svg"><link rel="stylesheet" href="/dashboard.css" nonce="${nonce}">
<script type="module" src="/dashboard.js"></script><body><noscript>The dashboard needs JavaScript.</noscript></body></html>`;
  return context.html(page, 200, { ...COMMON, "content-security-policy": policy });
});

for (const [path, [type, text]] of Object.entries(FILES)) {
  dashboard.get(path, (context) => context.body(text, 200, { ...COMMON, "content-type": `${type}; charset=utf-8` }));
}
