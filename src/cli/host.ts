/** What the package's `bin` supplies, so that no command has to know of the set-up scripts. */
export interface Host {
  /** The folder of the sandloft package that is running. */
  packageRoot: string;
  /** Serves the project in the current folder until it is stopped, and gives the exit code. `args` are wrangler's. */
  serve(args: string[]): Promise<number>;
}
