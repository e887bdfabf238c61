// `sandloft deploy`: wrangler's deploy, with what has to come before and after it.
import { existsSync, mkdtempSync, readFileSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { dirname, join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { SetupError, say } from "../common.mjs";
import { run } from "../process.ts";
import { parseFlags } from "../project.ts";
import { findConfig, readConfig, wranglerBin } from "../wrangler/config.ts";
import { ensureKeys } from "./keys.ts";
import { previewDomainOf, review } from "./review.ts";

/** A new Worker, and a new secret, take a while to reach every site. */
const SPREAD_MS = 120_000;

const FAILED =
  "wrangler did not finish, and its output has the cause. " +
  "If it timed out while the image was being prepared, as a first deploy can after 15 minutes, run this again: it goes on from there.";

/** Returns the Worker's addresses. */
async function runWrangler(wrangler: string, args: string[], cwd: string): Promise<string[]> {
  const dir = mkdtempSync(join(tmpdir(), "sandloft-deploy-"));
  const file = join(dir, "output.json");
  try {
    const env = { ...process.env, WRANGLER_OUTPUT_FILE_PATH: file };
    if ((await run([process.execPath, wrangler, "deploy", ...args], { cwd, env, stdio: "inherit" })) !== 0)
      throw new SetupError(FAILED);
    const lines = existsSync(file) ? readFileSync(file, "utf8").trim().split("\n") : [];
    const entries: { type: string; targets?: string[] }[] = lines.map((line) => JSON.parse(line));
    return entries.findLast(({ type }) => type === "deploy")?.targets ?? [];
  } finally {
    rmSync(dir, { recursive: true });
  }
}

/** workers.dev comes as a URL, and a custom domain as "api.example.com (custom domain)". */
function addressAmong(targets: string[]): string | undefined {
  const domain = targets.map((each) => /^([\w.-]+) \(custom domain/.exec(each)?.[1]).find(Boolean);
  return targets.find((each) => /^https?:\/\/[^*]+$/.test(each)) ?? (domain && `https://${domain}`);
}

function explainPreviews(domain: string | undefined): void {
  if (!domain) {
    say("Previews are off. They need a domain on Cloudflare, a route and PREVIEW_HOSTNAME, as docs/deploying.md shows");
    return;
  }
  say(`Previews need one DNS record, which wrangler cannot make. In Cloudflare's dashboard, add it if it is not there:

  Type AAAA    Name *.${domain}    Address 100::    Proxied
`);
}

async function awaitKey(url: string, apiKey: string): Promise<void> {
  const headers = { authorization: `Bearer ${apiKey}` };
  for (const giveUpAt = Date.now() + SPREAD_MS; Date.now() < giveUpAt; await sleep(2000)) {
    const reply = await fetch(`${url}/v1/config`, { headers, signal: AbortSignal.timeout(10_000) }).catch(
      () => undefined,
    );
    await reply?.body?.cancel();
    if (reply?.ok) return;
  }
}

/** Returns the exit code. `test` says whether the deployment passed. */
export async function deploy(
  projectDir: string,
  given: string[],
  test: (url: string, apiKey: string) => Promise<boolean>,
): Promise<number> {
  const args = given.filter((arg) => arg !== "--no-test");
  const flags = parseFlags(args);
  const configPath = findConfig(projectDir, flags.config);
  const env = flags.env ?? process.env.CLOUDFLARE_ENV;
  const config = readConfig(projectDir, configPath, env);
  for (const [, name = "", value] of (flags.var ?? []).map((pair) => /^([^:]*):(.*)$/s.exec(pair) ?? []))
    config.vars[name] = value;
  const { errors, warnings } = review(config);
  for (const warning of warnings) say(`Warning: ${warning}`);
  if (errors.length > 0) throw new SetupError(`Nothing was deployed. In ${configPath}:\n${errors.join("\n")}`);

  const wrangler = wranglerBin(projectDir);
  const url = addressAmong(await runWrangler(wrangler, args, projectDir));
  if (args.some((arg) => /^--dry-?run(=true)?$/i.test(arg))) {
    explainPreviews(previewDomainOf(config));
    say("This was a dry run, so no key was made and nothing was tested");
    return 0;
  }

  // Until it has a key, the Worker refuses every call. Only now can its secrets be listed, and so none be replaced.
  const name = flags.name ?? config.name;
  const choice = [
    "--config",
    configPath,
    ...(env ? ["--env", env] : []),
    ...(flags.name ? ["--name", flags.name] : []),
  ];
  const apiKey = ensureKeys({ file: join(dirname(configPath), `.dev.vars.deployed-${name}`), wrangler, args: choice });
  explainPreviews(previewDomainOf(config));
  if (url) say(`Sandloft is deployed at ${url}. Clients take that as SANDLOFT_URL`);
  if (args.length < given.length) return 0;
  if (!url || !apiKey) {
    const lacking = url ? "This machine does not have the Worker's key" : "wrangler named no address";
    throw new SetupError(
      `${lacking}, so nothing was tested. Set SANDLOFT_URL and SANDLOFT_API_KEY, and run: sandloft doctor --full`,
    );
  }
  say("Testing it, once it answers");
  await awaitKey(url, apiKey);
  return (await test(url, apiKey)) ? 0 : 1;
}
