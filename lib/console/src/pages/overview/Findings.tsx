import type { Health, Overview } from "../../api/types";
import { sentence } from "../../format";
import { href } from "../../route";
import type { Tone } from "../../ui/Badge";
import { Icon } from "../../ui/Icon";
import { toneIcons } from "../../ui/layout";
import { Prose } from "../../ui/Text";

const tones: Record<Health, Tone> = { Good: "good", Warning: "warning", Critical: "bad" };
const headlines: Record<Health, string> = {
  Good: "Healthy",
  Warning: "Needs a look",
  Critical: "Needs you now",
};

export function Findings({ overview: { health, findings } }: { overview: Overview }) {
  return (
    <section class="card health" aria-label="Health">
      <header class={tones[health]}>
        <Icon name={toneIcons[tones[health]]} />
        <h2>{headlines[health]}</h2>
        {findings.length === 0 && (
          <span class="muted">Nothing is stuck, and no limit is near.</span>
        )}
      </header>
      <ul>
        {findings.map(({ health, problem, advice, subject }, at) => (
          <li key={subject ?? at}>
            <span class={`dot ${tones[health]}`} role="img" aria-label={health} />
            <div>
              <strong>
                <Prose of={sentence(problem)} />
              </strong>
              <p class="muted">
                <Prose of={sentence(advice)} limit={600} />
              </p>
            </div>
            {subject && (
              <a class="button" href={href("stuck", { subject })}>
                Show
                <Icon name="chevron" />
              </a>
            )}
          </li>
        ))}
      </ul>
    </section>
  );
}
