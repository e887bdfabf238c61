import { setTimeout } from "node:timers/promises";
import { piecesIn, randomName } from "../../protocol/bytes.ts";
import type { SandboxHandle } from "../../sdk/client.ts";
import { withProgress } from "../copy.ts";
import { CliError } from "../errors.ts";
import { plain } from "../print.ts";
import { notUtf8 } from "../selection.ts";
import type { Digests, Side, Staged } from "./side.ts";

const POLL_MS = 1000;

/** Each script runs in the folder, and reads and writes fields that end in NUL. */
const LIST = `
empty=$(mktemp -d); trap 'rm -rf "$empty"' EXIT; git init -q --bare "$empty"
list() {
  local git=(git -C "$1" -c safe.directory='*') path
  if ! "\${git[@]}" rev-parse 2>/dev/null || { [ ! -e "$1/.git" ] && "\${git[@]}" check-ignore -q --no-index .; }; then
    git+=(--git-dir="$empty" --work-tree=.)
  fi
  "\${git[@]}" ls-files -z --cached --others --exclude-standard | while IFS= read -rd '' path; do
    if [ -e "$1/$path/.git" ] && [ ! -L "$1/$path" ]; then list "$1/\${path%/}"; else printf '%s\\0' "$1/$path"; fi
  done
}
list .`;
const LIST_ALL = `find . -name .git -prune -o \\( -type f -o -type l \\) -print0`;

/** No link is on the way to it. */
const REACHABLE = `
reachable() { local parent=./$1; while parent=\${parent%/*}; [ "$parent" != . ]; do [ ! -L "$parent" ] || return 1; done; }`;

const DIGESTS = `${REACHABLE}
files=()
while IFS= read -rd '' path; do
  if ! reachable "$path"; then continue
  elif [ -L "./$path" ]; then printf 'l%s\\0%s\\0' "$(readlink "./$path")" "$path"
  elif [ -f "./$path" ]; then files+=("./$path"); fi
done
[ \${#files[@]} = 0 ] || printf '%s\\0' "\${files[@]}" | { xargs -0 sha256sum -z || true; } | while IFS= read -rd '' line; do
  kind=f; [ ! -x "\${line:66}" ] || kind=x
  printf '%s\\0%s\\0' "$kind\${line:0:64}" "\${line:68}"
done`;

const APPLY = `${REACHABLE}
while IFS= read -rd '' action && IFS= read -rd '' expected && IFS= read -rd '' path; do
  if ! reachable "$path"; then continue
  elif [ -L "./$path" ]; then now=l$(readlink "./$path")
  elif [ -f "./$path" ]; then now=f; [ ! -x "./$path" ] || now=x; now+=$(sha256sum <"./$path" | head -c 64)
  else continue; fi
  [ "$now" = "$expected" ] || continue
  if [ "$action" = delete ]; then rm "./$path"; rmdir -p "./\${path%/*}" 2>/dev/null || true
  else chown -h "$(stat -c %u:%g "./$path")" "$1/$path"; mv -T "$1/$path" "./$path"; fi
done
find "$1" ! -type d -printf '%P\\0' | while IFS= read -rd '' path; do ! reachable "$path" || printf './%s\\0' "$path"; done |
  tar -c -C "$1" --null -T - | tar -x --skip-old-files || true`;

function fields(all: string[]): string {
  return all.map((each) => `${each}\0`).join("");
}

/** The sandbox is not trusted, and these paths are used on this machine. */
function isSafe(path: string): boolean {
  return path.split(/[/\\]/).every((part) => !/^(\.{0,2}|\.git[. ]*|git~\d)$/i.test(part.replace(/\p{Cf}/gu, "")));
}

/** The folder in the sandbox. */
export class There implements Side {
  #version: string | undefined;

  private readonly sandbox: SandboxHandle;
  private readonly root: string;
  private readonly all: boolean | undefined;

  constructor(sandbox: SandboxHandle, root: string, all: boolean | undefined) {
    [this.sandbox, this.root, this.all] = [sandbox, root, all];
  }

  async list(): Promise<string[]> {
    const paths = (await this.#run(this.all ? LIST_ALL : LIST)).map((path) => path.slice(2));
    const [odd] = paths.filter((path) => path.includes("\uFFFD"));
    if (odd) throw notUtf8(odd, " in the sandbox");
    return paths.filter(isSafe);
  }

  async digests(paths: string[]): Promise<Digests> {
    const [said, asked] = [paths.length > 0 ? await this.#run(DIGESTS, paths) : [], new Set(paths)];
    return new Map(said.flatMap((path, i) => (i % 2 === 1 && asked.has(path) ? [[path, said[i - 1] ?? ""]] : [])));
  }

  async pack(paths: string[]): Promise<AsyncIterable<Uint8Array>> {
    const [{ sandbox }, file] = [this, `/tmp/sandloft-sync-${randomName(12)}.tar`];
    // 1 says that a file changed as it was read, which the next pass mends.
    const script =
      'tar -cf "$1" --hard-dereference --ignore-failed-read --null --verbatim-files-from -T - || [ $? = 1 ]';
    await this.#run(script, paths, file);
    return (async function* () {
      try {
        yield* piecesIn((await sandbox.download(file)).body);
      } finally {
        await sandbox.deleteFile(file).catch(() => {});
      }
    })();
  }

  async stage(source: Side, wanted: Digests): Promise<Staged> {
    const [{ sandbox }, stage, paths] = [this, `/tmp/sandloft-sync-${randomName(12)}`, [...wanted.keys()]];
    await sandbox.api.call("makeDirectory", { path: stage });
    const discard = (): Promise<void> => sandbox.deleteFile(stage, { recursive: true }).catch(() => {});
    try {
      if (paths.length > 0) await sandbox.writeArchive(stage, withProgress(await source.pack(paths), 0, { bytes: 0 }));
      const apply = async (expected: Digests): Promise<void> => {
        const orders = [...expected].flatMap(([path, digest]) => [wanted.has(path) ? "move" : "delete", digest, path]);
        await this.#run(APPLY, orders, stage);
      };
      return { digests: await new There(sandbox, stage, true).digests(paths), apply, discard };
    } catch (error) {
      await discard();
      throw error;
    }
  }

  async changed(): Promise<void> {
    for (;;) {
      const asked = { path: this.root, since: this.#version, exclude: this.all ? [".git"] : undefined };
      const { status, version } = await this.sandbox.api.call("checkChanges", asked);
      const isFirst = this.#version === undefined;
      this.#version = version;
      if (isFirst || status !== "unchanged") return;
      await setTimeout(POLL_MS);
    }
  }

  async #run(script: string, input: string[] = [], argument = ""): Promise<string[]> {
    const argv = ["bash", "-c", `set -eo pipefail; ${script}`, "sync", argument];
    const said = { stdout: "", stderr: "" };
    for await (const event of this.sandbox.stream(argv, { cwd: this.root, stdin: fields(input) })) {
      if (event.type === "stdout" || event.type === "stderr") said[event.type] += event.data;
      if (event.type === "exit" && event.exitCode !== 0)
        throw new CliError(`In the sandbox: ${plain(said.stderr.trim().slice(-1000))}`);
    }
    return said.stdout.split("\0").slice(0, -1);
  }
}
