import { FitAddon } from "@xterm/addon-fit";
import { Terminal } from "@xterm/xterm";
import { toMs } from "../../../protocol/duration.ts";
import { formatSeconds } from "../../../protocol/format.ts";
import { linkTo } from "./route.ts";
import "@xterm/xterm/css/xterm.css";
import type { JSX } from "preact";
import { useEffect, useRef, useState } from "preact/hooks";
import { SandboxAddon } from "../../../xterm/index.ts";
import { useAction } from "./hooks.ts";
import { Empty, Problem, type TabProps } from "./parts.tsx";

/** xterm.js styles itself in two ways that the page's policy forbids. These make each of them one that it allows. */
function admitXtermStyles(): void {
  const nonce = document.querySelector<HTMLElement>("link[nonce]")?.nonce ?? "";
  const create = document.createElement.bind(document);
  document.createElement = (name: string, options?: ElementCreationOptions): HTMLElement =>
    Object.assign(create(name, options), name === "style" && { nonce });
  HTMLSpanElement.prototype.setAttribute = function (name: string, value: string): void {
    if (name === "style") this.style.cssText = value;
    else Element.prototype.setAttribute.call(this, name, value);
  };
}
admitXtermStyles();

function Screen({ url, onEnd }: { url: string; onEnd(why: string): void }): JSX.Element {
  const holder = useRef<HTMLDivElement>(null);
  useEffect(() => {
    const element = holder.current as HTMLDivElement;
    const terminal = new Terminal({
      fontFamily: "ui-monospace, Menlo, Consolas, monospace",
      fontSize: 14,
      theme: { background: "#14161a" },
    });
    const fit = new FitAddon();
    // Connecting again by itself would wake a sandbox that has gone to sleep.
    const addon = new SandboxAddon({
      getWebSocketUrl: () => url,
      reconnect: false,
      onExit: ({ code }) => onEnd(`The shell exited with code ${code}.`),
      onStateChange: (state, error) => state === "disconnected" && error && onEnd("The connection has ended."),
    });
    for (const each of [fit, addon]) terminal.loadAddon(each);
    // A terminal takes Tab for itself, so the keyboard needs another way out.
    // Ctrl+V is left to the browser too, which then pastes.
    terminal.attachCustomKeyEventHandler(
      ({ key, shiftKey, ctrlKey, altKey }) => !(shiftKey && key === "Tab") && !(ctrlKey && !altKey && key === "v"),
    );
    terminal.open(element);
    const observer = new ResizeObserver(() => fit.fit());
    observer.observe(element);
    addon.connect({ sandboxId: "the URL names it" });
    terminal.focus();
    return () => {
      observer.disconnect();
      terminal.dispose();
    };
  }, [url]);
  return (
    <div class="screen">
      <div ref={holder} />
    </div>
  );
}

/** It opens only when asked to, since looking at a sandbox must not wake it. */
export function TerminalTab({ sandbox, info }: TabProps): JSX.Element {
  const [url, setUrl] = useState<string>();
  const [ending, setEnding] = useState<string>();
  const action = useAction();
  function open(): void {
    action.run(async () => {
      await sandbox.wake();
      setUrl(await sandbox.socketUrl({ session: "dashboard" }));
      setEnding(undefined);
    });
  }
  return (
    <>
      <Problem message={action.error} />
      {(!url || ending) && (
        <Empty>
          <p>{ending ?? "A shell in /workspace."}</p>
          <button type="button" class="primary" disabled={action.busy} onClick={open}>
            {info.state === "asleep" ? "Wake and open a terminal" : "Open a terminal"}
          </button>
        </Empty>
      )}
      {url && <Screen url={url} onEnd={(why) => setEnding((earlier) => earlier ?? why)} />}
      <small class="quiet">
        {url && "Shift+Tab leaves the terminal. "}
        {info.keepAlive
          ? "The shell lasts until the sandbox sleeps."
          : `A command does not keep the sandbox awake once you leave: it sleeps after ${formatSeconds(toMs(info.sleepAfter) / 1000)}, which ends the command.`}{" "}
        For long work, <a href={linkTo(sandbox, "jobs")}>start a job</a>.
      </small>
    </>
  );
}
