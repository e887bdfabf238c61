// Under a network policy, HTTPS ends at the platform's proxy, whose authority is new for each container.
import { existsSync, mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { dirname } from "node:path";
import { messageOf, SandloftError } from "../../src/protocol/errors.ts";
import type { Variables } from "./environment.ts";
import { runTool } from "./tool.ts";

const AUTHORITY = "/etc/cloudflare/certs/cloudflare-containers-ca.crt";
const BUNDLE = "/etc/ssl/certs/ca-certificates.crt";
/** The image's Python reads this one, unless a variable names another. */
const CONDA_BUNDLE = "/opt/conda/ssl/cacert.pem";
/** So that `update-ca-certificates`, which apt runs, keeps it in the bundle and gives it to a Java installed later. */
const LOCAL_COPY = "/usr/local/share/ca-certificates/sandloft.crt";
const SUDO_VARIABLES = "/etc/sandloft/trust.env";
const BROWSER_POLICIES = ["/etc/chromium", "/etc/opt/chrome", "/etc/opt/chrome_for_testing"];
const NICKNAME = "sandloft";
const APPEAR_WITHIN_MS = 10_000;
const TOOL_MS = 30_000;

/** For programs that bring a bundle of their own, and ignore the system's. */
const BUNDLE_VARIABLES = `SSL_CERT_FILE REQUESTS_CA_BUNDLE CURL_CA_BUNDLE PIP_CERT GIT_SSL_CAINFO AWS_CA_BUNDLE
  CARGO_HTTP_CAINFO DENO_CERT CONDA_SSL_VERIFY MAMBA_SSL_VERIFY`.split(/\s+/);

const VARIABLES: Variables = {
  ...Object.fromEntries(BUNDLE_VARIABLES.map((name) => [name, BUNDLE])),
  NODE_EXTRA_CA_CERTS: LOCAL_COPY,
};

function read(path: string): string {
  return existsSync(path) ? readFileSync(path, "utf8") : "";
}

function write(path: string, text: string, mode = 0o644): void {
  mkdirSync(dirname(path), { recursive: true });
  writeFileSync(path, text, { mode });
}

async function awaitAuthority(): Promise<string> {
  const giveUpAt = performance.now() + APPEAR_WITHIN_MS;
  while (!read(AUTHORITY).includes("END CERTIFICATE")) {
    if (performance.now() > giveUpAt) {
      throw new SandloftError("CONTAINER_UNAVAILABLE", `The platform did not provide ${AUTHORITY}, which HTTPS needs.`);
    }
    await Bun.sleep(10);
  }
  return `${read(AUTHORITY).trim()}\n`;
}

/** `sudo` and `su -` begin with no variables. */
function outliveLogins(): void {
  const pairs = Object.entries(VARIABLES);
  write(
    "/etc/profile.d/sandloft-trust.sh",
    pairs.map(([name, path]) => `export ${name}="\${${name}:-${path}}"\n`).join(""),
  );
  write(SUDO_VARIABLES, pairs.map(([name, path]) => `${name}=${path}\n`).join(""));
  write("/etc/sudoers.d/sandloft-trust", `Defaults env_file=${SUDO_VARIABLES}\n`, 0o440);
}

/** Chromium ignores the system's bundle. A policy serves every user, and a browser that is installed later. */
function tellBrowsers(authority: string): void {
  const policy = JSON.stringify({ CACertificates: [authority.replace(/-----.*?-----|\s/g, "")] });
  for (const directory of BROWSER_POLICIES) write(`${directory}/policies/managed/sandloft.json`, policy);
}

/** Chromium's headless shell reads no policy, only its user's own database. */
async function tellNss(): Promise<void> {
  if (!Bun.which("certutil")) return;
  const directory = "/root/.pki/nssdb";
  mkdirSync(directory, { recursive: true });
  const certutil = (...args: string[]): Promise<unknown> =>
    runTool(["certutil", "-d", `sql:${directory}`, "-n", NICKNAME, ...args], { timeoutMs: TOOL_MS });
  await certutil("-D");
  await certutil("-A", "-t", "C,,", "-i", LOCAL_COPY);
}

async function tellJava(hasEarlier: boolean): Promise<void> {
  if (!Bun.which("keytool")) return;
  const keytool = (...args: string[]): Promise<unknown> =>
    runTool(["keytool", ...args, "-cacerts", "-storepass", "changeit", "-alias", NICKNAME], { timeoutMs: TOOL_MS });
  if (hasEarlier) await keytool("-delete");
  await keytool("-importcert", "-noprompt", "-file", LOCAL_COPY);
}

/** Makes the system trust the authority, and gives the variables that make the rest do so. */
export async function trustProxy(): Promise<Variables> {
  const authority = await awaitAuthority();
  // A snapshot brings an earlier container's.
  const earlier = read(LOCAL_COPY);
  if (earlier === authority && read(BUNDLE).includes(authority)) return VARIABLES;
  const addTo = (bundle: string): void => write(bundle, read(bundle).replaceAll(earlier, "") + authority);
  addTo(BUNDLE);
  write(LOCAL_COPY, authority);
  // A sandbox may have put anything at these paths, and must still be able to start.
  const others = [
    () => existsSync(CONDA_BUNDLE) && addTo(CONDA_BUNDLE),
    outliveLogins,
    () => tellBrowsers(authority),
    tellNss,
    () => tellJava(earlier !== ""),
  ];
  for (const outcome of await Promise.allSettled(others.map(async (step) => step()))) {
    if (outcome.status === "rejected") console.error(`Not all will trust the proxy: ${messageOf(outcome.reason)}`);
  }
  return VARIABLES;
}
