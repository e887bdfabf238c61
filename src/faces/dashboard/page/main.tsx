import { type JSX, render } from "preact";
import { useEffect, useMemo, useState } from "preact/hooks";
import { ignoring } from "../../../protocol/errors.ts";
import { addressOf, tenantId } from "../../../protocol/tenancy.ts";
import type { Sandloft } from "../../../sdk/client.ts";
import { Audit } from "./audit.tsx";
import { Templates, Volumes } from "./catalog.tsx";
import { Prompt } from "./controls.tsx";
import { Costs } from "./costs.tsx";
import { Fleet } from "./fleet.tsx";
import { useAction, useLoad } from "./hooks.ts";
import { type PageProps, Problem } from "./parts.tsx";
import { linkToPage, linkWith, useRoute } from "./route.ts";
import { SandboxPage } from "./sandbox.tsx";
import { clientFor, isUsable, useKey } from "./session.ts";
import { NewSandbox } from "./settings.tsx";
import { Tenants } from "./tenants.tsx";
import "./style.css";

const PAGES: Record<string, [title: string, page: (props: PageProps) => JSX.Element]> = {
  "": ["Sandboxes", Fleet],
  templates: ["Templates", Templates],
  volumes: ["Volumes", Volumes],
  tenants: ["Tenants", Tenants],
  audit: ["Audit", Audit],
  costs: ["Costs", Costs],
};
const THEME = "sandloft-theme";

function SignIn({ refused, onKey }: { refused: boolean; onKey(key: string): void }): JSX.Element {
  const action = useAction();
  async function attempt(key: string): Promise<void> {
    if (!isUsable(key)) throw new Error("That is not a key. A key has only ASCII letters, digits and signs.");
    await clientFor(key).api.call("listTemplates", {}).catch(ignoring("FORBIDDEN"));
    onKey(key);
  }
  return (
    <div class="card sign-in">
      <h1>Sign in</h1>
      <p>
        Enter this deployment's <code>SANDLOFT_API_KEY</code>, or a tenant's key. It is forgotten when its last tab
        closes.
      </p>
      <Prompt label="API key" button="Sign in" type="password" required action={action} work={attempt} />
      <Problem message={action.error ?? (refused ? "The API key is wrong, or has been replaced." : undefined)} />
    </div>
  );
}

function ThemeButton(): JSX.Element {
  const [theme, setTheme] = useState(
    localStorage.getItem(THEME) ?? (matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light"),
  );
  const other = theme === "dark" ? "light" : "dark";
  useEffect(() => {
    document.documentElement.dataset.theme = theme;
  }, [theme]);
  function toggle(): void {
    localStorage.setItem(THEME, other);
    setTheme(other);
  }
  return (
    <button type="button" class="link" aria-label={`Use the ${other} theme`} onClick={toggle}>
      {other === "dark" ? "Dark" : "Light"}
    </button>
  );
}

function tenantIn(text: string | undefined): string | undefined {
  return tenantId.safeParse(text).data;
}

function SignedIn({ client }: { client: Sandloft }): JSX.Element {
  const { parts, query } = useRoute();
  const [first = "", second, third] = parts;
  const hasOperatorsKey = useLoad("role", () => client.api.call("listTenants", {}), 0).data !== undefined;
  const address = addressOf(first);
  const id = /^[^-]/.test(address.name) ? address.name : undefined;
  const tenant = tenantIn(id ? address.tenant : query.tenant);
  const acting = useMemo(() => client.forTenant(tenant), [client, tenant]);
  const isOperator = hasOperatorsKey && !tenant;
  const shown = !id && Object.hasOwn(PAGES, first.slice(1)) ? first.slice(1) : "";
  const [title, Page] = first === "-new" ? ["New sandbox", NewSandbox] : (PAGES[shown] ?? ["", Fleet]);
  useEffect(() => {
    document.title = `${id ?? title} · Sandloft`;
  }, [id, title]);
  return (
    <>
      <nav class="pages" aria-label="Pages">
        {Object.entries(PAGES)
          .filter(([name]) => name !== "tenants" || hasOperatorsKey)
          .map(([name, [text]]) => (
            <a
              key={name}
              href={linkToPage(name, name === "tenants" ? { tenant: undefined } : {})}
              aria-current={name === shown ? "page" : undefined}
            >
              {text}
            </a>
          ))}
      </nav>
      <main>
        {tenant && hasOperatorsKey && (
          <p class="quiet">
            You are acting for the tenant <strong>{tenant}</strong>.{" "}
            {!id && <a href={linkWith({ tenant: undefined })}>Act as the operator.</a>}
          </p>
        )}
        {id ? (
          <SandboxPage key={first} client={acting} id={id} tab={second} detail={third} />
        ) : (
          <Page key={tenant} client={acting} isOperator={isOperator} query={query} detail={second} />
        )}
      </main>
    </>
  );
}

function App(): JSX.Element {
  // A sign-in link that is pasted into an open tab changes only the "#".
  useRoute();
  const [key, setKey] = useKey();
  const [refused, setRefused] = useState(false);
  const [overdue, setOverdue] = useState(0);
  function change(next: string | null, wasRefused = false): void {
    setKey(next);
    setRefused(wasRefused);
  }
  const watchers = { onRefused: () => change(null, true), onOverdue: (by: number) => setOverdue((all) => all + by) };
  const client = useMemo(() => (key && isUsable(key) ? clientFor(key, watchers) : undefined), [key]);
  return (
    <>
      <header class="row">
        <a class="brand" href="#/">
          <img src="/icon.svg" alt="" width="18" height="18" /> Sandloft
        </a>
        <a href="/docs">API</a>
        <ThemeButton />
        {client && (
          <button type="button" class="link" onClick={() => change(null)}>
            Sign out
          </button>
        )}
      </header>
      {overdue > 0 && (
        <p class="overdue" role="alert">
          The server is not answering. What you see may be out of date.
        </p>
      )}
      {client ? (
        <SignedIn key={key} client={client} />
      ) : (
        <main>
          <SignIn refused={refused} onKey={change} />
        </main>
      )}
    </>
  );
}

render(<App />, document.body.appendChild(document.createElement("div")));
