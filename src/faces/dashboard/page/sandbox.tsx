import type { JSX } from "preact";
import { useMemo } from "preact/hooks";
import { formatUsd } from "../../../protocol/format.ts";
import type { Sandloft } from "../../../sdk/client.ts";
import { Checkpoints } from "./checkpoints.tsx";
import { Button } from "./controls.tsx";
import { Events, EventTable } from "./events.tsx";
import { Files } from "./files.tsx";
import { useAction, useLoad } from "./hooks.ts";
import { Network, Previews } from "./network.tsx";
import { Overview } from "./overview.tsx";
import { Badge, Empty, Outcome, Problem, Show, type TabProps, When } from "./parts.tsx";
import { Jobs, Processes, Services } from "./programs.tsx";
import { linkTo, linkToPage } from "./route.ts";
import { RaiseBudget, SettingsTab } from "./settings.tsx";
import { TerminalTab } from "./terminal.tsx";

const TABS: Record<string, (props: TabProps) => JSX.Element> = {
  overview: Overview,
  terminal: TerminalTab,
  files: Files,
  checkpoints: Checkpoints,
  services: Services,
  jobs: Jobs,
  processes: Processes,
  previews: Previews,
  network: Network,
  events: Events,
  settings: SettingsTab,
};

interface Props {
  client: Sandloft;
  id: string;
  tab?: string;
  detail?: string;
}

function Gone({ client, id, message }: Props & { message: string }): JSX.Element {
  const record = useLoad(id, () => client.getDestroyed(id), 0).data;
  return (
    <>
      <Empty>
        {message} <a href={linkToPage()}>See all sandboxes.</a>
      </Empty>
      {record && (
        <>
          <p>
            One of this ID was destroyed <When time={record.destroyedAt} />, and had cost {formatUsd(record.costUsd)}.
          </p>
          <EventTable events={record.events} />
        </>
      )}
    </>
  );
}

export function SandboxPage({ client, id, tab = "", detail }: Props): JSX.Element {
  const sandbox = useMemo(() => client.sandbox(id), [client, id]);
  const loaded = useLoad(id, () => sandbox.info(), 2000);
  const action = useAction(loaded.reload);
  const shown = Object.hasOwn(TABS, tab) ? tab : "overview";
  const Tab = TABS[shown] ?? Overview;
  if (loaded.error?.code === "SANDBOX_NOT_FOUND")
    return <Gone client={client} id={id} message={loaded.error.message} />;
  return (
    <Show of={loaded}>
      {(info) => (
        <>
          <div class="row title">
            <h1>
              <span class="mono">{info.id}</span> <Badge text={info.overBudget ? "over budget" : info.state} />
            </h1>
            {info.overBudget && <RaiseBudget sandbox={sandbox} action={action} />}
            <Button look="" action={action} work={() => (info.state === "asleep" ? sandbox.wake() : sandbox.sleep())}>
              {info.state === "asleep" ? "Wake" : "Sleep"}
            </Button>
            <Button
              look="danger"
              action={action}
              ask={`Destroy ${id}, with its files and checkpoints? This cannot be undone.`}
              work={() => sandbox.destroy().then(() => location.assign(linkToPage()))}
            >
              Destroy
            </Button>
          </div>
          <Outcome of={action} />
          <Problem message={info.saveError && `Its files are not being saved. ${info.saveError}`} />
          <nav aria-label="Sandbox">
            {Object.keys(TABS).map((name) => (
              <a key={name} href={linkTo(sandbox, name)} aria-current={name === shown ? "page" : undefined}>
                {name[0]?.toUpperCase() + name.slice(1)}
              </a>
            ))}
          </nav>
          <Tab client={client} sandbox={sandbox} info={info} detail={detail} />
        </>
      )}
    </Show>
  );
}
