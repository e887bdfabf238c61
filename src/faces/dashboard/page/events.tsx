import type { JSX } from "preact";
import type { SandboxEvent } from "../../../protocol/control.ts";
import { useLoad } from "./hooks.ts";
import { Badge, Show, Table, type TabProps, When } from "./parts.tsx";

export function EventTable({ events }: { events: SandboxEvent[] }): JSX.Element {
  return (
    <Table
      head={["When", "Event", "Why"]}
      empty="Nothing has happened yet."
      rows={events.toReversed().map(({ at, type, message }) => [
        <When key="time" time={at} />,
        <Badge key="type" text={type} />,
        <span key="why" class="prose">
          {message}
        </span>,
      ])}
    />
  );
}

export function Events({ sandbox }: TabProps): JSX.Element {
  return (
    <Show of={useLoad("events", () => sandbox.api.call("events", {}))}>{(reply) => <EventTable {...reply} />}</Show>
  );
}
