import { type ErrorCode, SandloftError } from "../../../src/protocol/errors.ts";
import type { fileOperations } from "../../../src/protocol/files.ts";
import type { Input, Output } from "../../../src/protocol/operation.ts";
import { WORKSPACE } from "../../../src/protocol/wire.ts";
import type { Sessions } from "../commands/sessions.ts";
import { runTool } from "../tool.ts";

type Clone = typeof fileOperations.gitClone;

const DEFAULT_TIMEOUT_MS = 600_000;
const REMOTE = /^((https?|git|ssh|file):\/\/[^\s-]|[\w.-]+@[\w.-]+:[^\s-]|\/)[^\n\r]*$/;

/** Answers git from the environment, so that the secret is in no argument, config file or message. */
const CREDENTIAL_HELPER = `credential.helper=!f() { printf 'username=%s\\npassword=%s\\n' "$GIT_USER" "$GIT_SECRET"; }; f`;

const FAILURES: [RegExp, ErrorCode][] = [
  [/remote branch .* not found/i, "GIT_BRANCH_NOT_FOUND"],
  [/authentication failed|could not read (username|password)|permission denied \(|error: 40[13]/i, "GIT_AUTH_FAILED"],
  [/not found|does not exist|not appear to be a git repository|not exported/i, "GIT_REPOSITORY_NOT_FOUND"],
  [/could not resolve|unable to (access|connect|look up)|connection (refused|reset|timed out)/i, "GIT_NETWORK_ERROR"],
];

function decoded(text: string): string {
  try {
    return decodeURIComponent(text);
  } catch {
    return text;
  }
}

export async function gitClone(input: Input<Clone>, sessions: Sessions, signal: AbortSignal): Promise<Output<Clone>> {
  const [, scheme, user, secret = "", rest] =
    /^(https?:\/\/)([^:/]*)(?::([^/]*))?@([^@/]*(?:\/.*)?)$/s.exec(input.url) ?? [];
  const url = scheme ? `${scheme}${rest}` : input.url;
  const shown = url.replace(/:[^/]*@|(?<=\/\/[^/:]*):(?!\d+\/).*@/s, ":******@");
  if (!REMOTE.test(url)) {
    const message = "Invalid Git URL: it must begin with https://, http://, ssh://, git://, file://, user@host: or /.";
    throw new SandloftError("INVALID_GIT_URL", message);
  }
  const name =
    url
      .replace(/(\.git)?\/*$/, "")
      .split(/[/:]/)
      .at(-1) || "repository";
  const path = sessions.resolve(input.path ?? `${WORKSPACE}/${name}`, input.session);
  const timeoutMs = input.timeoutMs ?? DEFAULT_TIMEOUT_MS;
  const credentials = scheme ? { GIT_USER: decoded(user ?? ""), GIT_SECRET: decoded(secret) } : undefined;

  const argv = [
    "git",
    // A blobless clone fetches again later, which it could not do once the credentials are gone.
    ...(credentials ? ["-c", "credential.helper=", "-c", CREDENTIAL_HELPER, "clone"] : ["clone", "--filter=blob:none"]),
    "--quiet",
    ...(input.branch ? [`--branch=${input.branch}`] : []),
    ...(input.depth ? [`--depth=${input.depth}`] : []),
    ...["--", url, path],
  ];
  const place = sessions.place(input.session);
  const env = { GIT_TERMINAL_PROMPT: "0", LC_ALL: "C", ...credentials };
  const result = await runTool(argv, { place, env, timeoutMs, signal });
  const context = { repository: shown, branch: input.branch, targetDir: path };
  if (result.timedOut) {
    throw new SandloftError("GIT_NETWORK_ERROR", `Git clone of ${shown} timed out after ${timeoutMs}ms.`, context);
  }
  if (result.exitCode !== 0) {
    const code = FAILURES.find(([pattern]) => pattern.test(result.stderr))?.[1] ?? "GIT_CLONE_FAILED";
    throw new SandloftError(code, `Failed to clone ${shown}: ${result.stderr.replaceAll(url, shown)}`, context);
  }
  const current = await runTool(["git", "-C", path, "branch", "--show-current"], { place });
  return { url: shown, branch: current.stdout || input.branch || "HEAD", path };
}
