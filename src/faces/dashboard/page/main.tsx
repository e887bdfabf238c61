import { type JSX, render } from "preact";
import { useEffect, useMemo, useState } from "preact/hooks";
import { addressOf, tenantId } from "../../../protocol/tenancy.ts";
import { Fleet } from "./fleet.tsx";
import { useAction, useRoute } from "./hooks.ts";
import { Problem, Prompt } from "./parts.tsx";
import { SandboxPage } from "./sandbox.tsx";
import { clientFor, storedKey, storeKey } from "./session.ts";
import "./style.css";

const THEME = "sandloft-theme";

function SignIn({ refused, onKey }: { refused: boolean; onKey(key: string): void }): JSX.Element {
  const action = useAction();
  const attempt = (key: string): void =>
    action.run(() =>
      clientFor(key)
        .api.call("listTemplates", {})
        .then(() => onKey(key)),
    );
  return (
    <div class="card sign-in">
      <h1>Sign in</h1>
      <p>
        Enter this deployment's <code>SANDLOFT_API_KEY</code>, or a tenant's key. It stays in this tab.
      </p>
      <Prompt label="API key" button="Sign in" type="password" required busy={action.busy} onSubmit={attempt} />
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
    <button type="button" class="link" onClick={toggle}>
      Use the {other} theme
    </button>
  );
}

function App(): JSX.Element {
  const [objectName = "", tab, detail] = useRoute();
  const address = addressOf(objectName);
  const [id, tenant] = tenantId.optional().safeParse(address.tenant).success ? [address.name, address.tenant] : [];
  const [refused, setRefused] = useState(false);
  const [, setChanges] = useState(0);
  const key = storedKey();
  function change(next: string | null, wasRefused = false): void {
    storeKey(next);
    setRefused(wasRefused);
    setChanges((before) => before + 1);
  }
  const client = useMemo(
    () => (key && /^[ -~]+$/.test(key) ? clientFor(key, () => change(null, true)) : undefined),
    [key],
  );
  useEffect(() => {
    document.title = id ? `${id} · Sandloft` : "Sandloft";
  }, [id]);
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
      <main>
        {!client ? (
          <SignIn refused={refused} onKey={change} />
        ) : id ? (
          <SandboxPage key={objectName} sandbox={client.forTenant(tenant).sandbox(id)} tab={tab} detail={detail} />
        ) : (
          <Fleet client={client} />
        )}
      </main>
    </>
  );
}

render(<App />, document.body.appendChild(document.createElement("div")));
