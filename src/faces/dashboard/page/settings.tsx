import type { JSX } from "preact";
import { useState } from "preact/hooks";
import { formatUsd } from "../../../protocol/format.ts";
import { DEFAULT_SETTINGS, type Settings, type SettingsPatch } from "../../../protocol/settings.ts";
import type { SandboxHandle } from "../../../sdk/client.ts";
import { type Field, Fields, Form, optionsOf, Unfolding } from "./controls.tsx";
import { type Action, useAction, useLoad } from "./hooks.ts";
import { Outcome, type PageProps, type TabProps } from "./parts.tsx";
import { linkTo } from "./route.ts";
import { COMMON_SETTINGS, RARE_SETTINGS, type SettingField } from "./setting-fields.ts";

type Values = Record<string, string>;

/** Without `present` every field is blank, since a template or the deployment may have defaults of its own. */
function fieldsFor(settings: Record<string, SettingField>, present?: Settings): Record<string, Field> {
  const blank = ({ options, ...field }: SettingField): Field => ({
    ...field,
    options: options && { ...options, "": "Default" },
  });
  return Object.fromEntries(
    Object.entries(settings).map(([name, field]) => [
      name,
      present ? { ...field, initial: field.read(present) } : blank(field),
    ]),
  );
}

/** Only what was changed is sent, so that nothing which another client has set meanwhile is put back. */
function patchOf(values: Values, shown: Settings | undefined, latest: Settings): SettingsPatch {
  const changed = Object.entries({ ...COMMON_SETTINGS, ...RARE_SETTINGS }).filter(
    ([name, field]) => values[name] !== (shown ? field.read(shown) : ""),
  );
  const [, stale] =
    changed.find(([, field]) => shown && field.type === "lines" && field.read(latest) !== field.read(shown)) ?? [];
  if (stale) throw new Error(`${stale.label}: it has been changed elsewhere, so nothing was saved. Reload the page.`);
  return Object.assign({}, ...changed.map(([name, field]) => field.write(values[name] ?? "", latest, values)));
}

function MoreSettings({ present }: { present?: Settings }): JSX.Element {
  return (
    <details>
      <summary>More settings</summary>
      <Fields of={fieldsFor(RARE_SETTINGS, present)} />
    </details>
  );
}

export function NewSandbox({ client, query }: PageProps): JSX.Element {
  const action = useAction();
  const templates = useLoad("templates", () => Array.fromAsync(client.listTemplates()), 0).data ?? [];
  const names = templates.filter(({ readyVersion }) => readyVersion !== null).map(({ name }) => name);
  const fields: Record<string, Field> = {
    id: { label: "ID", hint: "Leave it blank to have one made up." },
    from: {
      label: "Template",
      initial: query.from,
      options: { "": "None", ...optionsOf(query.from ? [query.from, ...names] : names) },
    },
    ...fieldsFor(COMMON_SETTINGS),
  };
  async function create(values: Values): Promise<void> {
    const named = { id: values.id || undefined, from: values.from || undefined };
    location.assign(linkTo(await client.create({ ...patchOf(values, undefined, DEFAULT_SETTINGS), ...named })));
  }
  return (
    <>
      <h1>New sandbox</h1>
      <Form fields={fields} button={action.busy ? "Starting…" : "Create"} action={action} work={create}>
        <MoreSettings />
        <Outcome of={action} />
      </Form>
    </>
  );
}

export function SettingsTab({ sandbox, info }: TabProps): JSX.Element {
  const [{ shown, saves }, setState] = useState({ shown: info, saves: 0 });
  const action = useAction();
  async function save(values: Values): Promise<string> {
    const patch = patchOf(values, shown, await sandbox.info());
    if (Object.keys(patch).length === 0) return "Nothing was changed.";
    setState({ shown: await sandbox.update(patch), saves: saves + 1 });
    return "The settings are saved.";
  }
  return (
    <Form key={saves} fields={fieldsFor(COMMON_SETTINGS, shown)} button="Save" action={action} work={save}>
      <MoreSettings present={shown} />
      <Outcome of={action} />
    </Form>
  );
}

export function RaiseBudget({ sandbox, action }: { sandbox: SandboxHandle; action: Action }): JSX.Element {
  async function raise(text: string): Promise<string> {
    const [budgetUsd, { costUsd }] = [Number(text), await sandbox.usage()];
    if (budgetUsd <= costUsd) throw new Error(`${sandbox.id} has cost ${formatUsd(costUsd)}. Give more than that.`);
    await sandbox.update({ budgetUsd });
    return `The budget of ${sandbox.id} is now ${formatUsd(budgetUsd)}.`;
  }
  return (
    <Unfolding
      title="Raise budget"
      label="New budget in dollars"
      button="Raise"
      type="number"
      action={action}
      work={raise}
    />
  );
}
