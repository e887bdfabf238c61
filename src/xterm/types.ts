export type ConnectionState = "disconnected" | "connecting" | "connected";

export interface ConnectionTarget {
  sandboxId: string;
  sessionId?: string;
}

export interface ShellExit {
  code: number;
  signal?: string;
}

export interface SandboxAddonOptions {
  /** The URL of your Worker's terminal route, asked for at each try. `origin` is the page's, as ws:// or wss://. */
  getWebSocketUrl(target: ConnectionTarget & { origin: string }): string;
  /** Whether a lost connection is tried again: up to 10 times, after 1 s doubling to 32 s. Default: true. */
  reconnect?: boolean;
  /** Called when the state changes, and when there is an error to report. Between tries it is "disconnected". */
  onStateChange?(state: ConnectionState, error?: Error): void;
  /** Called when the shell has exited. The addon stays disconnected, and `connect` starts a new shell. */
  onExit?(exit: ShellExit): void;
}
