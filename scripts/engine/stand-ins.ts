// Images made on this machine under the names that the Dockerfile and wrangler would pull from a registry.
import { createHash } from "node:crypto";
import {
  copyFileSync,
  existsSync,
  mkdirSync,
  mkdtempSync,
  readdirSync,
  readFileSync,
  renameSync,
  rmSync,
} from "node:fs";
import { join } from "node:path";
import { cacheDir, packageRoot, say, which } from "../common.mjs";
import { attempt, capture, type Env, runOrFail } from "../process.ts";
import { withLock } from "./lock.ts";

const BASE_IMAGE = "debian:bookworm-slim";
const MICROMAMBA_IMAGE = "mambaorg/micromamba:2";
export const CA_BUNDLE = "/etc/ssl/certs/ca-certificates.crt";

/** Programs that bring their own roots, and would otherwise not trust a proxy that this machine trusts. */
export const CA_VARIABLES = [
  "NODE_EXTRA_CA_CERTS",
  "SSL_CERT_FILE",
  "REQUESTS_CA_BUNDLE",
  "PIP_CERT",
  "MAMBA_SSL_VERIFY",
];

const sidecarDir = join(packageRoot, "scripts", "sidecar");

export function hashFiles(files: string[]): string {
  const hash = createHash("sha256");
  for (const file of files) hash.update(existsSync(file) ? readFileSync(file) : "").update("\0");
  return hash.digest("hex").slice(0, 12);
}

/** Tagged by content, so checkouts of different versions can share an engine. */
export function sidecarImage(): string {
  const files = readdirSync(sidecarDir).sort();
  return `sandloft-sidecar:${hashFiles(files.map((name) => join(sidecarDir, name)))}`;
}

/** Changes when the base must be made again. */
export function baseVersion(): string {
  return hashFiles([CA_BUNDLE]);
}

async function baseArchive(): Promise<string> {
  const dir = join(cacheDir, "base");
  const archive = join(dir, `bookworm-${baseVersion()}.tar`);
  await withLock(join(cacheDir, "base.lock"), "another run to make the base image", async () => {
    if (existsSync(archive)) return;
    say(`Making a stand-in for ${BASE_IMAGE} from Debian's packages (about 30 s, once)`);
    rmSync(dir, { recursive: true, force: true });
    mkdirSync(dir, { recursive: true });
    const partial = join(dir, "partial.tar");
    await runOrFail(
      [
        "mmdebstrap",
        "--quiet",
        "--variant=minbase",
        "--include=ca-certificates",
        ...["doc", "man", "info", "locale"].map((name) => `--dpkgopt=path-exclude=/usr/share/${name}/*`),
        "--dpkgopt=path-include=/usr/share/doc/*/copyright",
        "--dpkgopt=force-unsafe-io",
        '--aptopt=Acquire::Languages "none"',
        // The second copy survives a later update-ca-certificates.
        `--customize-hook=upload ${CA_BUNDLE} ${CA_BUNDLE}`,
        `--customize-hook=upload ${CA_BUNDLE} /usr/local/share/ca-certificates/host.crt`,
        // As in Debian's own image, installing a package starts no service.
        `--customize-hook=cd "$1/usr/sbin" && printf '#!/bin/sh\\nexit 101\\n' >policy-rc.d && chmod +x policy-rc.d`,
        "bookworm",
        partial,
      ],
      "mmdebstrap could not make the base image. Check that Debian's packages are reachable, then try again.",
    );
    renameSync(partial, archive);
  });
  return archive;
}

async function importMicromamba(env: Env): Promise<void> {
  const dir = mkdtempSync(join(cacheDir, "micromamba-"));
  try {
    mkdirSync(join(dir, "bin"));
    copyFileSync(which("micromamba") as string, join(dir, "bin", "micromamba"));
    await capture(["tar", "-cf", "image.tar", "--mode=755", "bin"], { cwd: dir });
    await capture(["docker", "import", join(dir, "image.tar"), MICROMAMBA_IMAGE], { env });
  } finally {
    rmSync(dir, { recursive: true, force: true });
  }
}

/** Adds whichever stand-ins the engine lacks. Needs the network the first time. */
export async function ensureStandIns(env: Env): Promise<void> {
  const inspect = (image: string) => attempt(["docker", "image", "inspect", "-f", "{{.Comment}}", image], { env });
  const [base, micromamba, sidecar] = await Promise.all([
    inspect(BASE_IMAGE),
    inspect(MICROMAMBA_IMAGE),
    inspect(sidecarImage()),
  ]);

  if (base.stdout.trim() !== baseVersion()) {
    const changes = [
      "ENV PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin",
      ...CA_VARIABLES.map((name) => `ENV ${name}=${CA_BUNDLE}`),
      'CMD ["bash"]',
    ].map((change) => `--change=${change}`);
    const archive = await baseArchive();
    await capture(["docker", "import", `--message=${baseVersion()}`, ...changes, archive, BASE_IMAGE], { env });
  }
  if (!micromamba.ok) await importMicromamba(env);
  if (!sidecar.ok) {
    say("Building a stand-in for wrangler's network sidecar");
    await runOrFail(
      ["docker", "build", "--quiet", "--load", "--network=host", "--tag", sidecarImage(), sidecarDir],
      "The stand-in sidecar did not build. The output above has the cause.",
      { env, stdio: ["ignore", "ignore", "inherit"] },
    );
  }
}
