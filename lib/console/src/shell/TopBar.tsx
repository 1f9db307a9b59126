import { useLayoutEffect, useRef, useState } from "preact/hooks";
import { awaySince } from "../api/client";
import { useCell } from "../cell";
import { go, href, useRoute } from "../route";
import { applyTheme, chosenTheme, remember, themes } from "../settings";
import { useSystem } from "../system";
import { Icon } from "../ui/Icon";

function Search() {
  const field = useRef<HTMLInputElement>(null);
  const { view, params } = useRoute();
  const sought = view === "search" ? (params.text ?? "") : "";
  useLayoutEffect(() => {
    if (field.current) field.current.value = sought;
  }, [sought]);
  useLayoutEffect(() => {
    function onKey(event: KeyboardEvent) {
      const typing = document.activeElement?.matches(
        "input:not([type=checkbox]), textarea, select, dialog *",
      );
      if (event.key !== "/" || event.ctrlKey || event.metaKey || typing) return;
      event.preventDefault();
      field.current?.focus();
      field.current?.select();
    }
    addEventListener("keydown", onKey);
    return () => removeEventListener("keydown", onKey);
  }, []);
  return (
    <form
      role="search"
      onSubmit={(event) => {
        event.preventDefault();
        go(href("search", { text: field.current?.value }));
      }}
    >
      <Icon name="search" />
      <input
        ref={field}
        id="search"
        type="search"
        aria-label="Search by id"
        aria-keyshortcuts="/"
        placeholder="Search by id"
        autocomplete="off"
        spellcheck={false}
      />
      <kbd aria-hidden="true">/</kbd>
    </form>
  );
}

function ThemeButton() {
  const [theme, setTheme] = useState(chosenTheme);
  const next = themes[(themes.indexOf(theme) + 1) % themes.length] ?? "system";
  const label = `Theme: ${theme}. Switch to ${next}`;
  function change() {
    remember("theme", next);
    applyTheme(next);
    setTheme(next);
  }
  return (
    <button type="button" class="quiet" aria-label={label} title={label} onClick={change}>
      <Icon name={theme} />
    </button>
  );
}

function signOut() {
  remember("token", null);
  location.reload();
}

export function TopBar() {
  const away = useCell(awaySince) !== undefined;
  const { atRest } = useSystem().session;
  return (
    <header class="topbar">
      <Search />
      <span class={`pulse ${away ? "bad" : atRest ? "neutral" : "good"}`}>
        {away ? "Away" : atRest ? "At rest" : "Live"}
      </span>
      <ThemeButton />
      <button type="button" class="quiet" aria-label="Sign out" title="Sign out" onClick={signOut}>
        <Icon name="leave" />
      </button>
    </header>
  );
}
