// The steps of one of E2B's builds, as a recipe.
import * as z from "zod";
import { shellWord } from "../../protocol/commands.ts";
import { resolveFrom, tidied } from "../../protocol/paths.ts";
import type { Step } from "../../protocol/recipe.ts";
import type { ServiceSpec } from "../../protocol/services.ts";
import { E2bError } from "./errors.ts";
import type { Defaults } from "./facet.ts";

export const step = z.object({
  type: z.enum(["RUN", "COPY", "ENV", "WORKDIR", "USER"]),
  args: z.array(z.string()).default([]),
  force: z.boolean().nullish(),
  filesHash: z.string().nullish(),
});

export const START_SERVICE = "start";
const UNPACKED = "/tmp/sandloft-copy";
const ADD_USER = 'id -u -- "$1" >/dev/null 2>&1 || useradd --create-home --shell /bin/bash -- "$1"';
/** Takes the source, the destination, the owner and the mode. */
const PLACE = `set -e
[ -e "$1" ] || [ -L "$1" ] || { echo "Nothing was uploaded for this step." >&2; exit 1; }
chown -Rh -- "$3" "$1"
[ -z "$4" ] || find "$1" ! -type l -exec chmod "$4" {} +
if [ -d "$1" ] && [ ! -L "$1" ]; then
  [ -d "$2" ] || { mkdir -p -- "$2"; chown -- "$3" "$2"; }
  find "$1" -mindepth 1 -maxdepth 1 -exec cp -a --remove-destination -t "$2" {} +
else
  mkdir -p -- "\${2%/*}/"
  cp -a --remove-destination -- "$1" "$2"
fi
rm -rf ${UNPACKED}`;

export class Translation {
  readonly steps: Step[] = [];
  /** For each of `steps`, the number of E2B's step that it is part of. */
  readonly origins: string[] = [];
  readonly defaults: Defaults;
  #origin = "base";
  #runningAs = "root";
  #setsPath: boolean;

  constructor(inherited: Defaults, inheritsPath: boolean) {
    this.#setsPath = inheritsPath;
    this.defaults = { ...inherited };
  }

  /** `archive` is a COPY's, in base64. */
  add({ type, args }: z.infer<typeof step>, number: number, archive?: string): void {
    this.#origin = String(number);
    const [first, second, third, fourth = ""] = args;
    const { defaults } = this;
    const user = defaults.user ?? "user";
    if (!first || (type === "COPY" && !second) || (type === "ENV" && args.length % 2 === 1))
      throw new E2bError(400, `Step ${number} (${type}) lacks an argument.`);
    if (type === "RUN") {
      // A login shell would put the image's PATH back.
      const enter = `cd ${defaults.workdir === undefined ? "" : shellWord(defaults.workdir)} || exit; `;
      this.#as(second || user, { run: ["/bin/bash", ...(this.#setsPath ? [] : ["-l"]), "-c", enter + first] });
    } else if (type === "ENV") {
      const env = Object.fromEntries(args.flatMap((name, i) => (i % 2 === 0 ? [[name, args[i + 1] ?? ""]] : [])));
      this.#setsPath ||= "PATH" in env;
      this.#push({ env, expand: true });
    } else if (type === "WORKDIR") {
      defaults.workdir = tidied(resolveFrom(defaults.workdir ?? "/", first));
      this.#as(user, { workdir: defaults.workdir });
    } else if (type === "USER") {
      defaults.user = first;
      this.#as("root", { run: ["sh", "-c", ADD_USER, "sh", first] });
    } else {
      const source = tidied(first.replace(/(^|\/)[^/]*[*?[{].*$/s, ""));
      const home = user === "root" ? "/root" : `/home/${user}`;
      const destination =
        resolveFrom(defaults.workdir ?? home, second as string) + (second === "." || second === "./" ? "/" : "");
      const owner = third || user;
      this.#push({ copy: { to: UNPACKED, archive } });
      const words = [UNPACKED + source, destination, owner.includes(":") ? owner : `${owner}:`, fourth];
      this.#as("root", { run: ["bash", "-c", PLACE, "copy", ...words] });
    }
  }

  /** E2B resumes a sandbox with the start command running. Here each container starts it, once unless it fails. */
  service(start: string, ready: string): ServiceSpec {
    const { user = "user", workdir } = this.defaults;
    const asUser = (command: string): string => {
      const script = `cd ${workdir === undefined ? "" : shellWord(workdir)} || exit; ${command}`;
      return `runuser -u ${shellWord(user)} -- bash ${this.#setsPath ? "" : "-l "}-c ${shellWord(script)}`;
    };
    return {
      name: START_SERVICE,
      command: `${asUser(start)} && exec sleep infinity`,
      ready: { command: asUser(ready) },
    };
  }

  #as(user: string, work: Step): void {
    if (user !== this.#runningAs) this.#push({ user });
    this.#runningAs = user;
    this.#push(work);
  }

  #push(work: Step): void {
    this.steps.push(work);
    this.origins.push(this.#origin);
  }
}
