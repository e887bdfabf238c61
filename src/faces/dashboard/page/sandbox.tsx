import type { JSX } from "preact";
import type { SandboxHandle } from "../../../sdk/client.ts";
import { Checkpoints } from "./checkpoints.tsx";
import { Files } from "./files.tsx";
import { linkTo, useAction, useLoad } from "./hooks.ts";
import { Events, Network, Previews, Processes } from "./lists.tsx";
import { Overview } from "./overview.tsx";
import { Badge, Empty, Problem, Show, type TabProps } from "./parts.tsx";
import { TerminalTab } from "./terminal.tsx";

const TABS: Record<string, (props: TabProps) => JSX.Element> = {
  overview: Overview,
  terminal: TerminalTab,
  files: Files,
  processes: Processes,
  previews: Previews,
  checkpoints: Checkpoints,
  network: Network,
  events: Events,
};

export function SandboxPage({
  sandbox,
  tab = "",
  detail,
}: {
  sandbox: SandboxHandle;
  tab?: string;
  detail?: string;
}): JSX.Element {
  const loaded = useLoad(sandbox.id, () => sandbox.info(), 2000);
  const action = useAction(loaded.reload);
  const shown = Object.hasOwn(TABS, tab) ? tab : "overview";
  const Tab = TABS[shown] ?? Overview;
  function destroy(): void {
    if (!confirm(`Destroy ${sandbox.id}, with its files and checkpoints? This cannot be undone.`)) return;
    action.run(() => sandbox.destroy().then(() => location.assign(linkTo())));
  }
  if (loaded.error?.code === "SANDBOX_NOT_FOUND") {
    return (
      <Empty>
        {loaded.error.message} <a href={linkTo()}>See all sandboxes.</a>
      </Empty>
    );
  }
  return (
    <Show of={loaded}>
      {(info) => (
        <>
          <div class="row title">
            <h1>
              <span class="mono">{info.id}</span> <Badge text={info.state} />
            </h1>
            <button
              type="button"
              disabled={action.busy}
              onClick={() => action.run(() => (info.state === "asleep" ? sandbox.wake() : sandbox.sleep()))}
            >
              {info.state === "asleep" ? "Wake" : "Sleep"}
            </button>
            <button type="button" class="danger" disabled={action.busy} onClick={destroy}>
              Destroy
            </button>
          </div>
          <Problem message={action.error ?? (info.saveError && `Its files are not being saved. ${info.saveError}`)} />
          <nav aria-label="Sandbox">
            {Object.keys(TABS).map((name) => (
              <a key={name} href={linkTo(sandbox, name)} aria-current={name === shown ? "page" : undefined}>
                {name[0]?.toUpperCase() + name.slice(1)}
              </a>
            ))}
          </nav>
          <Tab sandbox={sandbox} info={info} detail={detail} />
        </>
      )}
    </Show>
  );
}
