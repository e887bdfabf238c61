export interface LocalServer {
  url: string;
  apiKey: string;
  /** Its project's folder. */
  dir: string;
}

/** What the package's `bin` supplies, so that no command has to know of the set-up scripts. */
export interface Host {
  /** The folder of the sandloft package that is running. */
  packageRoot: string;
  /** Serves the project in the current folder until it is stopped, and gives the exit code. `args` are wrangler's. */
  serve(args: string[]): Promise<number>;
  /** Deploys that project, and gives the exit code. */
  deploy(args: string[]): Promise<number>;
  /** The dev servers that are running on this machine. */
  localServers(): LocalServer[];
}
