// Controls that keep their values in the URL.
import { useLayoutEffect, useRef, useState } from "preact/hooks";
import { amend, hrefWith, useParams } from "../route";
import { plain } from "./Text";

export function TextFilter({ param, label }: { param: string; label: string }) {
  const applied = useParams()[param] ?? "";
  const [typed, setTyped] = useState<string>();
  const timer = useRef<number>();
  useLayoutEffect(() => () => clearTimeout(timer.current), []);

  function type(text: string) {
    setTyped(text);
    clearTimeout(timer.current);
    timer.current = window.setTimeout(() => {
      amend({ [param]: text });
      setTyped(undefined);
    }, 250);
  }
  return (
    <input
      type="search"
      aria-label={label}
      placeholder={label}
      spellcheck={false}
      value={typed ?? applied}
      onInput={(event) => type(event.currentTarget.value)}
    />
  );
}

export function KindFilter({ kinds }: { kinds: string[] }) {
  const { kind = "" } = useParams();
  return (
    <select
      aria-label="Kind"
      value={kind}
      onChange={(event) => amend({ kind: event.currentTarget.value })}
    >
      {[...new Set(["", ...kinds, kind])].map((each) => (
        <option key={each} value={each}>
          {each ? plain(each, 40) : "All kinds"}
        </option>
      ))}
    </select>
  );
}

interface TabsProps {
  label: string;
  param: string;
  current: string;
  tabs: { value: string; name: string; count?: string }[];
}

export function Tabs({ label, param, current, tabs }: TabsProps) {
  return (
    <nav class="tabs" aria-label={label}>
      {tabs.map(({ value, name, count }) => (
        <a key={value} href={hrefWith({ [param]: value })} aria-current={value === current}>
          {name} {count && <span class="count">{count}</span>}
        </a>
      ))}
    </nav>
  );
}
