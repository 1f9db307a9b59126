import { render } from "preact";
import { setToken } from "./api/client";
import type { Session } from "./api/types";
import { onSignOutElsewhere } from "./settings";
import { App } from "./shell/App";
import "./styles/console.css";
import { setClock } from "./system";

export function start(session: Session, token: string) {
  setToken(token);
  onSignOutElsewhere(() => location.reload());
  setClock(session.time);
  render(<App signedIn={session} />, document.body.appendChild(document.createElement("div")));
}
