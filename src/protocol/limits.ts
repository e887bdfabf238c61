export const KiB = 1024;
export const MiB = 1024 * KiB;
export const GiB = 1024 * MiB;

/** Every bound on what a caller or the agent may send or keep. docs/limits.md explains each to users. */
export const LIMITS = {
  /** A JSON request, which the object may have to hold and send twice. */
  jsonBytes: 8 * MiB,
  /** The JSON of a call whose body is raw bytes. */
  uploadJsonBytes: MiB,
  /** A JSON reply that the object has to parse, such as a directory listing. */
  replyBytes: 30 * MiB,
  /** Output that one buffered command keeps, over both streams. It fits an RPC message as UTF-8. */
  outputBytes: 24 * MiB,
  /** Output that a background process keeps for replay. */
  logBytes: 2 * MiB,
  terminalReplayBytes: 256 * KiB,
  /** Linux refuses a longer argument or variable (MAX_ARG_STRLEN). */
  argumentBytes: 128 * KiB - 1,
  /** All of a sandbox's `env`, which shares one SQLite row with its other settings. */
  envBytes: 256 * KiB,
  /** How often a terminal or a tunnel is pinged. */
  pingMs: 15_000,
  /** The paths of one diff, as JSON. */
  diffBytes: 12 * MiB,
  /** The files that one patch covers, before and after. */
  patchBytes: 256 * MiB,
  /** A larger file is not compared or merged by line. */
  lineFileBytes: 2 * MiB,
  fileLines: 100_000,
  /** The paths that one merge, or one restore of some paths, may change. */
  editedPaths: 100_000,
  searchMatches: 10_000,
  searchFiles: 200_000,
  searchMs: 30_000,
  runningJobs: 32,
  finishedJobs: 50,
  /** A job's timeout, unless it is given one. */
  jobMs: 60 * 60_000,
  /** The end of a job's or a service's log that the object keeps. */
  keptLogBytes: 512 * KiB,
  pathLength: 4096,
  /** The longest timer that JavaScript can set. */
  timeoutMs: 2 ** 31 - 1,
  /** What one cell may print, and what its results may total, both as JSON. */
  cellTextBytes: 8 * MiB,
  cellResultBytes: 12 * MiB,
  contexts: 64,
  /** What all contexts keep of their variables across a sleep, and how long they have to write it. */
  keptVariableBytes: 32 * MiB,
  keepVariablesMs: 10_000,
  sessions: 256,
  runningProcesses: 512,
  finishedProcesses: 128,
  listEntries: 100_000,
  watchers: 64,
  exposedPorts: 100,
  /** The audit trail of the whole deployment. Past this, whoever has the most loses their oldest. */
  auditEntries: 3_000_000,
  services: 16,
  /** In each of `allow` and `deny`. */
  networkRules: 128,
  secrets: 32,
  /** Shorter text could not be taken out of replies without garbling them. */
  shortestSecret: 8,
  egressEntries: 1000,
  metricSamples: 720,
  /** How often a running sandbox reports to the Registry. */
  reportEveryMs: 5 * 60_000,
  /** How long one of a subclass's hooks, such as `onStart`, is waited for. */
  hookMs: 30 * 60_000,
  /** The length of an ID that Sandloft chooses: 100 bits. */
  generatedId: 20,
  events: 200,
  checkpoints: 10_000,
  /** Those that `exec` and a restore take by themselves. The oldest gives way. */
  automaticCheckpoints: 200,
  volumes: 8,
  mounts: 8,
  /** The objects of a mount that works by copying. */
  copiedObjects: 10_000,
  /** How long a mount has to begin, and a copy to send its last changes. */
  mountMs: 60_000,
  labels: 32,
  persistRoots: 16,
  excludePatterns: 256,
  /** Leaves a fifth of a Durable Object's 10 GB for SQLite's own pages. */
  storedBytes: 8e9,
  /** The same for a deployment that has a bucket. */
  bucketBytes: 100e9,
  packBytes: 64 * MiB,
  /** Less data than this stays in the object, where it costs less than the request that would move it. */
  leastPackBytes: 256 * KiB,
  /** A fork copies up to this much that has not moved to the bucket. More is moved first. */
  forkCopyBytes: 4 * MiB,
  /** Files that are stored in this much are sent again at a wake, whatever a snapshot holds. */
  resentBytes: MiB,
  /** A sleep keeps the snapshot that it has, if a wake would have to send no more than this on top of it. */
  lagBytes: 16 * MiB,
  lagPaths: 2000,
  recipeSteps: 200,
  /** What the faces keep in one tenant's catalog, in rows. */
  notes: 2000,
  /** The uploads of one of E2B's builds, which become part of its recipe. */
  buildUploadBytes: 5 * MiB,
  buildMs: 60 * 60_000,
  /** The end of a build's log that is kept. */
  buildLogBytes: MiB,
  /** A version lists its chunks in one row, at 32 bytes each, and a row holds 2 MB. */
  versionChunks: 60_000,
  versionEntries: 2_000_000,
  /** A manifest once decoded. The object reads all of it before it commits a version. */
  manifestBytes: GiB,
} as const;

/** How long the platform keeps a snapshot after its last use. */
export const SNAPSHOT_LIFE_MS = 30 * 86_400_000;
