// The boxes that pages are made of.
import type { ComponentChildren } from "preact";
import { useId, useLayoutEffect } from "preact/hooks";
import { useSystem } from "../system";
import type { Tone } from "./Badge";
import { Icon, type IconName } from "./Icon";
import { Name, plain } from "./Text";

interface HeaderProps {
  title: string;
  /** The views above this one, as their names and links. */
  trail?: [string, string][];
  badge?: ComponentChildren;
  about?: ComponentChildren;
  /** Its actions. */
  children?: ComponentChildren;
}

export function PageHeader({ title, trail, badge, about, children }: HeaderProps) {
  const program = useSystem().session.name;
  useLayoutEffect(() => {
    document.title = `${plain(title, 60)} · ${plain(program)} · Perdure`;
  }, [title, program]);
  return (
    <header class="page-header">
      <div>
        {trail && (
          <nav class="trail" aria-label="Breadcrumb">
            {trail.map(([name, link]) => (
              <a key={link} href={link}>
                <Name of={name} />
              </a>
            ))}
          </nav>
        )}
        <div class="title">
          <h1>
            <Name of={title} limit={300} />
          </h1>
          {badge}
        </div>
        {about && <p class="muted">{about}</p>}
      </div>
      <div class="buttons">{children}</div>
    </header>
  );
}

interface CardProps {
  title?: ComponentChildren;
  aside?: ComponentChildren;
  padded?: boolean;
  children: ComponentChildren;
}

export function Card({ title, aside, padded, children }: CardProps) {
  const id = useId();
  return (
    <section class="card" aria-labelledby={title ? id : undefined}>
      {title && (
        <header>
          <h2 id={id}>{title}</h2>
          {aside}
        </header>
      )}
      {padded ? <div class="padded">{children}</div> : children}
    </section>
  );
}

export function Facts({ children }: { children: ComponentChildren }) {
  return <dl class="facts">{children}</dl>;
}

export function Fact({ name, children }: { name: string; children: ComponentChildren }) {
  return (
    <div>
      <dt>{name}</dt>
      <dd>{children}</dd>
    </div>
  );
}

export const toneIcons: Record<Tone, IconName> = {
  good: "check",
  warning: "warning",
  bad: "warning",
  active: "info",
  neutral: "info",
};

export function Notice({
  tone,
  role,
  children,
}: {
  tone: Tone;
  role?: "alert";
  children: ComponentChildren;
}) {
  return (
    <div class={`notice ${tone}`} role={role}>
      <Icon name={toneIcons[tone]} />
      <div>{children}</div>
    </div>
  );
}

export function Empty({
  icon,
  title,
  children,
}: {
  icon: IconName;
  title: string;
  children: ComponentChildren;
}) {
  return (
    <div class="empty">
      <Icon name={icon} />
      <strong>{title}</strong>
      <p>{children}</p>
    </div>
  );
}
