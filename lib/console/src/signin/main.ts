// All that runs before sign-in. It trades the token for the cookie that opens the console's files.
import { refusesToken, type Problem } from "../api/problem";
import type { Session } from "../api/types";
import { applyTheme, remember, remembered } from "../settings";
import "./signin.css";

function element<T extends Element>(selector: string, type: new () => T): T {
  const found = document.querySelector(selector);
  if (!(found instanceof type)) throw new Error(`the page has no ${selector}`);
  return found;
}

const page = element("#signin", HTMLElement);
const field = element("#token", HTMLInputElement);
const problem = element("#problem", HTMLElement);

const tokenIn = (link: string) => /#token=([^&]*)/.exec(link)?.[1];

function ask(why: string) {
  problem.textContent = why;
  page.hidden = false;
  field.select();
  field.focus();
}

async function openConsole(session: Session, token: string) {
  const style = Object.assign(document.createElement("link"), {
    rel: "stylesheet",
    href: "console.css",
  });
  const styled = new Promise((resolve, reject) => {
    style.onload = resolve;
    style.onerror = reject;
  });
  document.head.append(style);
  const script = new URL("console.js", location.href).href;
  const [app] = await Promise.all([import(script) as Promise<typeof import("../main")>, styled]);
  page.remove();
  app.start(session, token);
}

/** Gives the reason if it fails. */
async function signIn(token: string): Promise<string | undefined> {
  const wrong = "That token is not this program’s. Get a new link, as above.";
  if (!/^[!-~]+$/.test(token)) return wrong;
  const headers = { Authorization: `Bearer ${token}` };
  const response = await fetch("api/sign-in", { method: "POST", headers }).catch(() => undefined);
  if (!response) return "The program does not answer. Check that it runs, and try again.";
  if (!response.ok) {
    const why = (await response.json().catch(() => ({}))) as Problem;
    if (!refusesToken(response.status, why))
      return `Signing in failed: ${why.detail ?? `status ${response.status}`}`;
    if (remembered("token") === token) remember("token", null);
    return wrong;
  }
  remember("token", token);
  return openConsole((await response.json()) as Session, token).then(
    () => undefined,
    () => "The console’s files did not load. Allow cookies for this address, and reload the page.",
  );
}

async function attempt(token: string) {
  const why = await signIn(token);
  if (why) ask(why);
}

applyTheme();
element("#signin form", HTMLFormElement).addEventListener("submit", (event) => {
  event.preventDefault();
  const typed = field.value.trim();
  void attempt(tokenIn(typed) ?? typed);
});
// A link that is opened in this very tab changes only the fragment.
addEventListener("hashchange", () => {
  if (tokenIn(location.hash) !== undefined) location.reload();
});

const linked = tokenIn(location.hash);
if (linked !== undefined) history.replaceState(null, "", `${location.pathname}#/`);
const known = linked ?? remembered("token");
if (known === null) ask("");
else void attempt(known);
