import { Activity } from "./activity.ts";
import { Agent } from "./agent.ts";
import { Disk } from "./disk.ts";
import { Egress } from "./egress.ts";
import { Events } from "./events.ts";
import type { Host } from "./host.ts";
import { Machine } from "./machine.ts";
import { Meter } from "./meter.ts";
import { Records } from "./record.ts";
import { Reporter } from "./reporter.ts";
import { Peers } from "./shelves/peers.ts";
import { Tokens } from "./tokens.ts";

/** What the lifecycle, and everything built on it, works with. */
export interface Parts {
  host: Host;
  records: Records;
  events: Events;
  activity: Activity;
  machine: Machine;
  agent: Agent;
  peers: Peers;
  meter: Meter;
  tokens: Tokens;
  reporter: Reporter;
  egress: Egress;
  disk: Disk;
}

export function assemble(ctx: DurableObjectState, env: unknown, host: Host): Parts {
  const records = new Records(ctx.storage, ctx.id.name ?? ctx.id.toString(), () => host.defaults());
  const machine = new Machine(ctx.container);
  const agent = new Agent(machine, records);
  const peers = new Peers(ctx, env);
  const events = new Events(ctx.storage.sql, records);
  const activity = new Activity(records);
  const meter = new Meter(env, records, agent, machine);
  const tokens = new Tokens(records);
  const reporter = new Reporter(ctx.id.toString(), env, { records, events, activity, meter, tokens });
  const egress = new Egress(ctx, env, { records, machine, host });
  const disk = new Disk(agent, records, peers);
  return { host, records, events, activity, machine, agent, peers, meter, tokens, reporter, egress, disk };
}
