import type { ComponentChildren } from "preact";
import { useRef } from "preact/hooks";
import type { Filter, Item, Verb } from "../api/types";
import { useCell } from "../cell";
import { count } from "../format";
import { useSystem, whyActionsAreOff } from "../system";
import { Icon } from "../ui/Icon";
import { act, acting, type Intent } from "./act";
import { labelOf } from "./verbs";

export function ActionButton({
  primary,
  label,
  ...intent
}: Intent & { primary?: boolean; label?: string }) {
  const off = whyActionsAreOff(useSystem().session);
  const busy = useCell(acting);
  return (
    <button
      type="button"
      class={primary ? "primary" : undefined}
      disabled={off !== undefined}
      aria-disabled={busy || off !== undefined}
      title={off}
      onClick={() => void act(intent)}
    >
      {label ?? labelOf(intent.verb)}
    </button>
  );
}

function Menu({ children }: { children: ComponentChildren }) {
  const menu = useRef<HTMLDetailsElement>(null);
  function close() {
    menu.current?.removeAttribute("open");
    menu.current?.querySelector("summary")?.focus();
  }
  return (
    <details
      ref={menu}
      class="menu"
      onKeyDown={(event) => {
        if (event.key === "Escape") close();
      }}
      onFocusOut={({ currentTarget, relatedTarget }) => {
        if (!currentTarget.contains(relatedTarget as Node | null)) currentTarget.open = false;
      }}
    >
      <summary class="button" aria-label="More actions">
        <Icon name="more" />
      </summary>
      <div tabIndex={-1} onClick={close}>
        {children}
      </div>
    </details>
  );
}

/** The first verb is a button, and the others are in a menu. */
export function RowActions({ item, verbs: [first, ...others] }: { item: Item; verbs: Verb[] }) {
  if (!first) return null;
  return (
    <div class="buttons">
      <ActionButton key={first} verb={first} items={[item]} />
      {others.length > 0 && (
        <Menu>
          {others.map((verb) => (
            <ActionButton key={verb} verb={verb} items={[item]} />
          ))}
        </Menu>
      )}
    </div>
  );
}

interface BulkProps {
  ticked: Item[];
  /** Those that suit all that are ticked. */
  verbs: Verb[];
  /** What to act on while nothing is ticked. */
  whole?: { verbs: Verb[] } & ({ filter: Filter } | { items: Item[] });
}

export function BulkActions({ ticked, verbs, whole }: BulkProps) {
  if (ticked.length > 0) {
    return (
      <div class="buttons bulk" role="group" aria-label="Selected">
        <strong>{count(ticked.length)} selected</strong>
        {verbs.length === 0 && <span class="muted">No action suits them all.</span>}
        {verbs.map((verb) => (
          <ActionButton key={verb} verb={verb} items={ticked} />
        ))}
      </div>
    );
  }
  if (!whole?.verbs.length) return null;
  const { verbs: wholeVerbs, ...target } = whole;
  return (
    <div class="buttons bulk" role="group" aria-label="All that match">
      <span class="muted">All that match</span>
      {wholeVerbs.map((verb) => (
        <ActionButton key={verb} verb={verb} {...target} />
      ))}
    </div>
  );
}
