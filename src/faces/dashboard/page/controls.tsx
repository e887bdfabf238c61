// Buttons and forms.
import type { ComponentChildren, JSX } from "preact";
import { useEffect, useState } from "preact/hooks";
import type { Action } from "./hooks.ts";
import { linkWith, useRoute } from "./route.ts";

type Submit = SubmitEvent & { currentTarget: HTMLFormElement };

export function Button(props: {
  action: Action;
  work: Parameters<Action["run"]>[0];
  /** A question that must be answered first. */
  ask?: string;
  look?: string;
  children: ComponentChildren;
}): JSX.Element {
  const { action, work, ask, look = "link", children } = props;
  return (
    <button
      type="button"
      class={look}
      disabled={action.busy}
      onClick={() => (!ask || confirm(ask)) && action.run(work)}
    >
      {children}
    </button>
  );
}

interface PromptProps {
  label: string;
  button: string;
  type?: "text" | "number" | "password";
  initial?: string;
  required?: boolean;
  action: Action;
  work(value: string): Promise<unknown>;
}

/** A form of one field and one button. */
export function Prompt({ label, button, type = "text", initial, required, action, work }: PromptProps): JSX.Element {
  function submit(event: Submit): void {
    event.preventDefault();
    const form = event.currentTarget;
    action.run(async () => {
      const result = await work(String(new FormData(form).get("value")).trim());
      form.reset();
      return result;
    });
  }
  return (
    <form class="row prompt" onSubmit={submit}>
      <input
        name="value"
        type={type as "text"}
        step="any"
        aria-label={label}
        placeholder={label}
        defaultValue={initial}
        required={required}
        autocomplete="off"
      />
      <button type="submit" class="primary" disabled={action.busy}>
        {button}
      </button>
    </form>
  );
}

/** A button that turns into a `Prompt`. */
export function Unfolding({
  title,
  look = "link",
  ...prompt
}: PromptProps & { title: string; look?: string }): JSX.Element {
  const [open, setOpen] = useState(false);
  const work = async (value: string): Promise<unknown> => {
    const result = await prompt.work(value);
    setOpen(false);
    return result;
  };
  return open ? (
    <span class="row" ref={focusInput}>
      <Prompt {...prompt} required work={work} />
      <button type="button" class="link" onClick={() => setOpen(false)}>
        Cancel
      </button>
    </span>
  ) : (
    <button type="button" class={look} onClick={() => setOpen(true)}>
      {title}
    </button>
  );
}

function focusInput(holder: HTMLElement | null): void {
  holder?.querySelector("input")?.select();
}

export interface Field {
  label: string;
  hint?: string;
  initial?: string;
  placeholder?: string;
  required?: boolean;
  /** One line of text, unless it is this or has `options`. */
  type?: "number" | "lines";
  /** By value, what is shown. */
  options?: Record<string, string>;
}

export function optionsOf(values: readonly string[]): Record<string, string> {
  return Object.fromEntries(values.map((value) => [value, value]));
}

export function linesOf(text: string): string[] {
  return text.split("\n").flatMap((line) => line.trim() || []);
}

export function Fields({ of }: { of: Record<string, Field> }): JSX.Element {
  return (
    <div class="fields">
      {Object.entries(of).map(([name, { label, hint, initial = "", placeholder, required, type, options }]) => {
        const common = { id: `field-${name}`, name, required, "aria-describedby": hint && `hint-${name}` };
        const text = { ...common, placeholder, defaultValue: initial, spellcheck: false };
        return (
          <div key={name}>
            <label for={common.id}>{label}</label>
            {options ? (
              <select {...common}>
                {Object.entries(options).map(([value, shown]) => (
                  <option key={value} value={value} selected={value === initial}>
                    {shown}
                  </option>
                ))}
              </select>
            ) : type === "lines" ? (
              <textarea {...text} rows={3} />
            ) : (
              <input {...text} type={(type ?? "text") as "text"} step="any" autocomplete="off" />
            )}
            {hint && (
              <small id={`hint-${name}`} class="quiet">
                {hint}
              </small>
            )}
          </div>
        );
      })}
    </div>
  );
}

export function Form<Name extends string>(props: {
  title?: string;
  fields: Record<Name, Field>;
  button: string;
  action: Action;
  work(values: Record<Name, string>): Promise<unknown>;
  children?: ComponentChildren;
}): JSX.Element {
  function submit(event: Submit): void {
    event.preventDefault();
    const values = [...new FormData(event.currentTarget)].map(([name, value]) => [name, String(value).trim()]);
    props.action.run(() => props.work(Object.fromEntries(values)));
  }
  return (
    <form class="card form" onSubmit={submit}>
      {props.title && <h2>{props.title}</h2>}
      <Fields of={props.fields} />
      {props.children}
      <button type="submit" class="primary" disabled={props.action.busy}>
        {props.button}
      </button>
    </form>
  );
}

const TYPING_MS = 250;

/** A field whose value is in the address, under `name`. */
export function Filter(props: {
  name: string;
  label: string;
  type?: "date";
  options?: Record<string, string>;
}): JSX.Element {
  const { name, label, type = "search", options } = props;
  const inAddress = useRoute().query[name] ?? "";
  const [value, setValue] = useState(inAddress);
  useEffect(() => setValue(inAddress), [inAddress]);
  useEffect(() => {
    if (value === inAddress) return;
    const place = location.hash.split("?")[0];
    const go = (): unknown => location.hash.split("?")[0] === place && location.replace(linkWith({ [name]: value }));
    const timer = setTimeout(go, options ? 0 : TYPING_MS);
    return () => clearTimeout(timer);
  }, [value]);
  const common = {
    "aria-label": label,
    value,
    onInput: (event: Event) => setValue((event.currentTarget as HTMLInputElement).value),
  };
  return options ? (
    <select {...common}>
      {Object.entries(options).map(([each, shown]) => (
        <option key={each} value={each}>
          {shown}
        </option>
      ))}
    </select>
  ) : (
    <input {...common} type={type as "search"} placeholder={label} />
  );
}
