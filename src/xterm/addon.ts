import type { IDisposable, ITerminalAddon, Terminal } from "@xterm/xterm";
import { Connection } from "./connection.ts";
import type { ConnectionState, ConnectionTarget, SandboxAddonOptions } from "./types.ts";

const MAX_RETRIES = 10;
const FIRST_DELAY_MS = 1000;
const LONGEST_DELAY_MS = 32_000;
/** Unlike `terminal.reset()`, this waits its turn behind output that xterm has yet to parse. */
const FULL_RESET = "\x1bc";

/** Connects an xterm.js terminal to a sandbox's, through a route of your Worker that calls `sandbox.terminal()`. */
export class SandboxAddon implements ITerminalAddon {
  readonly #options: SandboxAddonOptions;
  #terminal: Terminal | undefined;
  #subscriptions: IDisposable[] = [];
  #target: ConnectionTarget | undefined;
  #state: ConnectionState = "disconnected";
  #connection: Connection | undefined;
  #retries = 0;
  #retryTimer: ReturnType<typeof setTimeout> | undefined;
  /** Whether the screen holds a connection's output. Until it does, what the page wrote there is left alone. */
  #hasOutput = false;

  constructor(options: SandboxAddonOptions) {
    if (typeof options?.getWebSocketUrl !== "function") {
      throw new TypeError("SandboxAddon needs getWebSocketUrl, a function that gives the URL of your terminal route.");
    }
    this.#options = options;
  }

  get state(): ConnectionState {
    return this.#state;
  }

  get sandboxId(): string | undefined {
    return this.#target?.sandboxId;
  }

  get sessionId(): string | undefined {
    return this.#target?.sessionId;
  }

  /** Called by `terminal.loadAddon`. */
  activate(terminal: Terminal): void {
    this.#terminal = terminal;
    const encoder = new TextEncoder();
    this.#subscriptions = [
      terminal.onData((text) => this.#live?.type(encoder.encode(text))),
      // Some mouse reports are not UTF-8, and come as one character for each byte.
      terminal.onBinary((text) => this.#live?.type(Uint8Array.from(text, (byte) => byte.charCodeAt(0)))),
      terminal.onResize(({ cols, rows }) => this.#live?.resize(cols, rows)),
    ];
    if (this.#state === "connecting") this.#open();
  }

  /** Attaches to a terminal, leaving any other. If the addon is not loaded yet, this happens when it is. */
  connect({ sandboxId, sessionId }: ConnectionTarget): void {
    if (typeof sandboxId !== "string" || sandboxId === "") {
      throw new TypeError('connect() needs the ID of a sandbox, as in connect({ sandboxId: "my-sandbox" }).');
    }
    if (this.#state !== "disconnected" && sandboxId === this.sandboxId && sessionId === this.sessionId) return;
    this.#target = { sandboxId, sessionId };
    this.#retries = 0;
    this.#open();
  }

  /** Closes the connection. The shell goes on running. */
  disconnect(): void {
    this.#close();
    this.#report("disconnected");
  }

  dispose(): void {
    for (const subscription of this.#subscriptions.splice(0)) subscription.dispose();
    this.#terminal = undefined;
    this.disconnect();
  }

  /** Input is dropped at any other time: kept for later, it might reach another shell than it was typed for. */
  get #live(): Connection | undefined {
    return this.#state === "connected" ? this.#connection : undefined;
  }

  #open(): void {
    this.#close();
    try {
      if (this.#terminal && this.#target) this.#connection = this.#attach(this.#terminal, this.#target);
    } catch (error) {
      // There is no usable URL, and trying again would not give one.
      this.#report("disconnected", error instanceof Error ? error : new Error(String(error)));
      return;
    }
    this.#report("connecting");
  }

  #attach(terminal: Terminal, target: ConnectionTarget): Connection {
    const origin = `${location.protocol === "https:" ? "wss" : "ws"}://${location.host}`;
    // The replay repeats what is on the screen. That stays until the server answers, so it can be read while offline.
    let stale = this.#hasOutput;
    const write = (bytes: Uint8Array, parsed?: () => void): void => {
      if (stale) terminal.write(FULL_RESET);
      stale = false;
      this.#hasOutput = true;
      terminal.write(bytes, parsed);
    };
    const connection = new Connection(this.#options.getWebSocketUrl({ ...target, origin }), {
      output: write,
      // xterm answers the queries in a replay, such as for the cursor's position. Input stays off until it has, or the
      // answers would be typed into the shell.
      ready: () =>
        write(new Uint8Array(), () => {
          if (this.#connection !== connection) return;
          this.#retries = 0;
          connection.resize(terminal.cols, terminal.rows);
          this.#report("connected");
        }),
      error: (error) => this.#report(this.#state, error),
      exit: (exit) => {
        this.disconnect();
        this.#options.onExit?.(exit);
      },
      lost: (error) => this.#retry(error),
    });
    return connection;
  }

  #retry(cause: Error): void {
    this.#close();
    if (this.#options.reconnect === false) {
      this.#report("disconnected", cause);
    } else if (this.#retries === MAX_RETRIES) {
      this.#report("disconnected", new Error(`Gave up after ${MAX_RETRIES} retries. ${cause.message}`, { cause }));
    } else {
      const delay = Math.min(FIRST_DELAY_MS * 2 ** this.#retries++, LONGEST_DELAY_MS);
      this.#retryTimer = setTimeout(() => this.#open(), delay);
      this.#report("disconnected", cause);
    }
  }

  #close(): void {
    clearTimeout(this.#retryTimer);
    this.#connection?.close();
    this.#connection = undefined;
  }

  /** The last step of any change, since the page may call `connect` or `disconnect` from its callback. */
  #report(state: ConnectionState, error?: Error): void {
    if (state === this.#state && !error) return;
    this.#state = state;
    try {
      this.#options.onStateChange?.(state, error);
    } catch (thrown) {
      // This can run inside xterm's parser, which an exception would stop for good.
      reportError(thrown);
    }
  }
}
