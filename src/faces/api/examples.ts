// A call of each operation, for /docs.
import { shellWord } from "../../protocol/commands.ts";
import { takesJson } from "../../protocol/operation.ts";
import { encodeCall } from "../../protocol/request.ts";
import { EVENT_STREAM } from "../../protocol/wire.ts";
import { schemaOf } from "./components.ts";
import type { Listed } from "./reference.ts";

/** For a field that is required. */
const VALUES: Record<string, unknown> = {
  path: "notes.txt",
  port: 8000,
  checkpoint: "before-upgrade",
  from: "before-upgrade",
  name: "web",
  cols: 120,
  rows: 40,
  env: { NODE_ENV: "test" },
  shared: true,
  keyId: "key_1",
};
/** By group, for an ID in the path. */
const IDS: Record<string, string> = {
  Commands: "main",
  Interpreter: "analysis",
  Processes: "server",
  Jobs: "build",
  Access: "acme",
};
const DIRECTORY = { path: "src" };
const INPUTS: Record<string, object> = {
  create: { id: "demo", sleepAfter: "5m" },
  update: { network: { allow: ["npm"] } },
  exec: { command: "npm test", timeoutMs: 60_000 },
  startProcess: { command: "npm run dev", id: "server" },
  startJob: { command: "npm run build", id: "build" },
  startService: { command: "npm run dev", port: 5173 },
  writeStdin: { stdin: "yes\n" },
  waitForProcess: { log: "ready" },
  runCode: { code: "6 * 7" },
  move: { from: "old.txt", to: "new.txt" },
  search: { pattern: "TODO" },
  gitClone: { url: "https://example.com/app.git" },
  mount: { path: "/data", bucket: "DATA_BUCKET" },
  unmount: { path: "/data" },
  openSsh: { publicKey: "ssh-ed25519 AAAAC3Nz" },
  createCheckpoint: { name: "before-upgrade" },
  merge: { from: "attempt-1" },
  fork: { id: "attempt-1" },
  createTemplate: { steps: [{ run: "npm install -g pnpm" }] },
  updateTenant: { monthlyBudgetUsd: 50 },
  getDestroyed: { id: "demo" },
  ...Object.fromEntries(
    ["listDirectory", "makeDirectory", "readArchive", "writeArchive", "watch", "createWatcher", "checkChanges"].map(
      (name) => [name, DIRECTORY],
    ),
  ),
};

export function exampleInputOf({ name, group, operation }: Listed): object {
  const required = (schemaOf(operation.input).required ?? []).map((field) => [
    field,
    field === "id" ? (IDS[group] ?? "1") : VALUES[field],
  ]);
  return { ...Object.fromEntries(required), ...INPUTS[name] };
}

export function exampleOf(listed: Listed): string {
  const { operation } = listed;
  const { method, upload, events, output, websocket } = operation;
  const { path, json } = encodeCall(operation, exampleInputOf(listed), false);
  const route = `/v1${listed.path.includes("{sandbox}") ? "/sandboxes/demo" : ""}${path}`;
  const key = '-H "Authorization: Bearer $SANDLOFT_API_KEY"';
  if (websocket) return `npx wscat -c "ws\${SANDLOFT_URL#http}${route}" \\\n  ${key}`;
  const lines = [
    `curl ${method === "GET" ? "" : `-X ${method} `}"$SANDLOFT_URL${route}"`,
    key,
    ...(events && !output ? [`-N -H "Accept: ${EVENT_STREAM}"`] : []),
    ...(json && json !== "{}" ? [`-d ${shellWord(json)}`] : []),
    ...(upload && !takesJson(operation) ? ["--data-binary @file"] : []),
  ];
  return lines.join(" \\\n  ");
}
