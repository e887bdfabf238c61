// Runs wrangler's command in this process, where its events can be heard. The first argument is wrangler's folder.
import { createRequire, Module } from "node:module";
import { join } from "node:path";
import { withOwnProcessIds } from "../compatibility.ts";
import { wrapEntry } from "../profile/entry.ts";
import { LIMITS_VARIABLE } from "../profile/limits.ts";
import type { DevEnv, DevEvent } from "./dev-events.ts";
import { Session } from "./session.ts";

interface Loader {
  _load(file: string, parent: null, isMain: true): { unstable_DevEnv?: { prototype: Partial<DevEnv> } };
}

const cli = createRequire(import.meta.url).resolve(join(process.argv[2] ?? "", "wrangler-dist", "cli.js"));
process.argv.splice(1, 2, cli);
// The file acts as a command only if it is loaded as the main module. It returns before the session begins.
const prototype = (Module as unknown as Loader)._load(cli, null, true).unstable_DevEnv?.prototype;
const dispatch = prototype?.dispatch;

/** With several Workers, the first has the port. */
let first: { devEnv: DevEnv; session: Session | undefined } | undefined;

if (prototype && dispatch) {
  prototype.dispatch = function (this: DevEnv, event: DevEvent): void {
    if (event.type === "configUpdate") {
      const { config } = event;
      // The command line covers the configuration as it was at the start. This covers an edit of it.
      const flags = config.compatibilityFlags ?? [];
      config.compatibilityFlags = withOwnProcessIds({ date: config.compatibilityDate, flags }) ?? flags;
      if (process.env[LIMITS_VARIABLE]) wrapEntry(config);
      first ??= { devEnv: this, session: Session.takeOver(this.proxy, config) };
    }
    if (first?.devEnv === this) first.session?.hear(event);
    dispatch.call(this, event);
  };
}
