// Builds one sandbox's parts, from the bottom up. Each is given only what it uses, and each section of the record goes
// to its one owner. The calls that point upwards, on a change and at a container's end, are closed over here.

import { aliasOf, mayNeedAlias, openAliasOf } from "../catalog/alias.ts";
import { askPeer } from "../catalog/peer-calls.ts";
import { Scheduler } from "../catalog/scheduler.ts";
import type { Host, StopParams } from "../contracts/host.ts";
import type { Creation } from "../contracts/peers.ts";
import type { SandboxPlatform } from "../contracts/platform.ts";
import type { SandboxInfo } from "../protocol/control.ts";
import { logUnexpected } from "../protocol/errors.ts";
import type { ServiceSpec } from "../protocol/services.ts";
import type { SettingsPatch } from "../protocol/settings.ts";
import { Audit } from "./accounting/audit.ts";
import { Meter } from "./accounting/meter.ts";
import { Reporter } from "./accounting/reporter.ts";
import { Attachments } from "./features/attachments.ts";
import { Configuration } from "./features/configuration.ts";
import { Contexts } from "./features/contexts.ts";
import { Diffs } from "./features/diffs.ts";
import { Exports } from "./features/exports.ts";
import { Forks } from "./features/forks.ts";
import { Forwarder } from "./features/forwarding.ts";
import { History } from "./features/history.ts";
import { JobKeeper } from "./features/job-keeper.ts";
import { Jobs } from "./features/jobs.ts";
import { KeptVariables } from "./features/kept-variables.ts";
import { logAsker } from "./features/logs.ts";
import { Merges } from "./features/merges.ts";
import { Mounts } from "./features/mounts.ts";
import { Ports } from "./features/ports.ts";
import { Previews } from "./features/previews.ts";
import { PrivatePorts } from "./features/private-ports.ts";
import { Relay } from "./features/relay.ts";
import { Restores } from "./features/restores.ts";
import { SavedFiles } from "./features/saved-files.ts";
import { Services } from "./features/services.ts";
import { Ssh } from "./features/ssh.ts";
import { Usage } from "./features/usage.ts";
import { describeSandbox } from "./info.ts";
import { Agent } from "./lifecycle/agent.ts";
import { Boot } from "./lifecycle/boot.ts";
import { Disk } from "./lifecycle/disk.ts";
import { Duties, PLATFORM_STOP } from "./lifecycle/duties.ts";
import { Filling } from "./lifecycle/filling.ts";
import { Hooks } from "./lifecycle/hooks.ts";
import { Lifecycle } from "./lifecycle/lifecycle.ts";
import { Patience } from "./lifecycle/patience.ts";
import { Pulse } from "./lifecycle/pulse.ts";
import { Run } from "./lifecycle/run.ts";
import type { Runtime } from "./lifecycle/runtime.ts";
import { Saves } from "./lifecycle/saves.ts";
import { Setup } from "./lifecycle/setup.ts";
import { Shutdown } from "./lifecycle/shutdown.ts";
import { Snapshots } from "./lifecycle/snapshots.ts";
import { Upkeep } from "./lifecycle/upkeep.ts";
import { Watcher } from "./lifecycle/watcher.ts";
import { Activity } from "./state/activity.ts";
import { Collection } from "./state/collection.ts";
import { EgressLog } from "./state/egress-log.ts";
import { Events } from "./state/events.ts";
import { JobRecords } from "./state/jobs.ts";
import { KeptLogs } from "./state/kept-logs.ts";
import type { RecordView } from "./state/records.ts";
import { Records } from "./state/records.ts";
import { StoredSettings } from "./state/settings.ts";
import { Tokens } from "./state/tokens.ts";

export function wire(platform: SandboxPlatform, host: Host) {
  const { clock, machine, bodies, peers } = platform;
  const { facets } = host;
  const onChange = (): void => {
    scheduler.arm();
    reporter.notice();
  };

  const records: Records = new Records(
    platform,
    () => host.defaults(),
    onChange,
    () => {
      meter.noteStorage();
      scheduler.arm();
    },
  );
  const settings = new StoredSettings(records, records.writer("settings"));
  const events = new Events(records, platform, onChange);
  const logs = new KeptLogs(records);
  const jobRecords = new JobRecords(records, logs);
  const activity = new Activity(records, records.writer("activity"), clock, jobRecords);
  const tokens = new Tokens(records, records.writer("signingKey"), clock);
  const serviceSpecs = new Collection<ServiceSpec>(records, "service");
  const egressLog = new EgressLog(records, platform.database.sql);

  const meter: Meter = new Meter(records, records.writer("meter"), platform);
  const reporter: Reporter = new Reporter(
    { records, events, activity, meter, tokens, facets },
    records.writer("report"),
    platform,
  );

  const run = new Run(records, { run: records.writer("run"), starts: records.writer("starts") }, clock);
  const hooks = new Hooks(clock);
  const agent = new Agent(records, platform);
  const pulse = new Pulse({ run, agent, meter, onSilence: onChange }, platform);
  const patience = new Patience(records, clock);
  const disk = new Disk({ records, run, agent, pulse, patience }, platform);
  const saves = new Saves({ records, events, activity, disk }, records.writer("saves"), clock);
  const snapshots = new Snapshots({ records, events, run, saves, pulse, disk }, platform);
  const setup = new Setup({ records, events, services: serviceSpecs, run, disk, host }, platform);
  const filling = new Filling({ records, settings, events, run, disk, saves }, platform);
  const boot = new Boot({ records, events, run, agent, disk, saves, setup, filling }, platform);
  const onStopped = (params: StopParams): void => {
    hooks.later(() => host.onStop(params));
    keeper.follow();
  };
  const beforeStop = async (signal: AbortSignal): Promise<void> => {
    await Promise.all([keeper.closeAll(signal), services.keepLogs(signal), contexts.keepVariables(signal)]);
  };
  const shutdown = new Shutdown(
    {
      records,
      events,
      run,
      disk,
      saves,
      snapshots,
      pulse,
      patience,
      beforeStop,
      onStopped,
      roomForVariables: (): number => keptVariables.room,
    },
    platform,
  );
  const watcher = new Watcher(
    { records, run, agent, onEnded: () => lifecycle.settled(), onLeaving: () => lifecycle.sleep(PLATFORM_STOP) },
    platform,
  );
  const wipe = async (): Promise<void> => {
    const { id, objectName, stored } = records;
    const aliases = [mayNeedAlias(objectName) && aliasOf(objectName), stored?.tenant && stored.face && openAliasOf(id)];
    // An alias that is left behind leads to no sandbox, and so is no reason to keep this one's storage.
    for (const alias of aliases)
      if (alias) await askPeer(clock, undefined, () => peers.alias(alias).clear()).catch(logUnexpected);
    await records.wipe();
  };
  const audit = new Audit({ records, events }, platform);
  const bequeath = (): Promise<void> => audit.bequeath();
  const accounts = { records, events, activity, meter, reporter };
  const lifecycle: Lifecycle = new Lifecycle(
    { ...accounts, settings, run, pulse, saves, setup, boot, filling, shutdown, watcher, hooks, host, bequeath, wipe },
    platform,
  );
  const upkeep = new Upkeep({ ...accounts, run, saves, boot, shutdown, lifecycle, host }, platform);
  const duties = new Duties({ ...accounts, pulse, saves, setup, watcher, hooks, lifecycle, upkeep, host }, platform);
  const askForLog = logAsker(agent, clock);
  const keeper: JobKeeper = new JobKeeper(
    {
      records,
      jobs: jobRecords,
      logs,
      events,
      activity,
      runtime: lifecycle,
      askForLog,
      onChange: () => scheduler.arm(),
    },
    clock,
  );
  const scheduler: Scheduler = new Scheduler(
    [...duties.all, keeper.duty],
    () => records.stored !== undefined,
    platform,
  );

  const runtime: Runtime = lifecycle;
  const reach = { records, runtime, agent, pulse, saves, relay: new Relay(records, activity, bodies) };
  const forwarder = new Forwarder(reach, platform);
  const keptVariables = new KeptVariables({ records, agent, forwarder }, bodies);
  const contexts = new Contexts(records, forwarder, keptVariables, clock);
  const ports = new Ports(reach, bodies);
  const history = new History({ records, activity, runtime, saves }, clock);
  const restores = new Restores({ records, events, runtime, history, saves, disk });
  const attachments = new Attachments({ records, runtime, agent, pulse, disk }, platform);
  const mounts = new Mounts({ records, settings, runtime, setup }, platform);
  const privatePorts = new PrivatePorts(records, tokens, clock);
  const previews = new Previews(
    { records, services: serviceSpecs, activity, tokens, runtime, ports, privatePorts, facets },
    records.writer("ports"),
    platform,
  );
  const owned = {
    create: (creation: Creation, filling: boolean) => records.create(creation, filling),
    resolve: (patch: SettingsPatch) => records.resolve(patch),
    wipe: () => records.wipe(),
    identity: records.writer("identity"),
    face: records.writer("face"),
    host: records.writer("host"),
  };

  const services: Services = new Services(
    { services: serviceSpecs, activity, runtime, agent, previews, privatePorts, logs, askForLog },
    clock,
  );
  const configuration = new Configuration(
    { ...accounts, settings, runtime, saves, attachments, mounts, services, previews, audit, host },
    owned,
    platform,
  );
  if (records.stored && machine.running) watcher.follow(machine.watch());
  return {
    records: records as RecordView,
    facets,
    events,
    activity,
    tokens,
    egressLog,
    reporter,
    setup,
    lifecycle,
    upkeep,
    duties,
    scheduler,
    forwarder,
    ports,
    history,
    attachments,
    previews,
    privatePorts,
    audit,
    configuration,
    restores,
    diffs: new Diffs({ records, history }, bodies),
    merges: new Merges({ records, events, activity, runtime, history, restores, saves, disk }, platform),
    jobs: new Jobs({ jobs: jobRecords, logs, keeper, runtime, forwarder, history, askForLog }, clock),
    contexts,
    mounts,
    forks: new Forks({ records, runtime, snapshots, history, services: serviceSpecs }, peers),
    exports: new Exports({ records, history, configuration, services: serviceSpecs }, platform),
    savedFiles: new SavedFiles({ records, runtime, forwarder }, bodies),
    services,
    usage: new Usage({ records, meter, agent, pulse }, clock),
    ssh: new Ssh(records, forwarder),
    describe: (): SandboxInfo => ({ ...describeSandbox(records, activity, machine), overBudget: meter.overBudget }),
  };
}

/** For the handlers and the routes, which are the only code that has all of it. */
export type Wired = ReturnType<typeof wire>;
