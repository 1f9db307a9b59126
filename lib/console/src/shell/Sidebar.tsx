import { count } from "../format";
import { href, useRoute, type View } from "../route";
import { useSystem } from "../system";
import { Icon, type IconName } from "../ui/Icon";
import { Name } from "../ui/Text";

const sections: { name: string; icon: IconName; views: [View, ...View[]] }[] = [
  { name: "Overview", icon: "overview", views: ["overview"] },
  { name: "Stuck work", icon: "warning", views: ["stuck", "delivery"] },
  { name: "Workflows", icon: "workflows", views: ["workflows", "run"] },
  { name: "Schedules", icon: "clock", views: ["schedules"] },
  { name: "Actors", icon: "actors", views: ["actors", "actor"] },
  { name: "Queues", icon: "queues", views: ["queues", "dead-letters"] },
  { name: "Projections", icon: "projections", views: ["projections"] },
  { name: "Audit log", icon: "audit", views: ["audit"] },
];

export function Sidebar() {
  const { view } = useRoute();
  const { session, overview } = useSystem();
  const stuck = overview.data?.stuck ?? [];
  const total = stuck.reduce((sum, each) => sum + each.count, 0);
  return (
    <aside class="sidebar">
      <div class="brand">
        <img src="favicon.svg" alt="" width="30" height="30" />
        <div>
          <strong>Perdure</strong>
          <span class="muted">
            <Name of={session.name} limit={24} />
          </span>
        </div>
      </div>
      <nav aria-label="Sections">
        {sections.map(({ name, icon, views }) => (
          <a
            key={name}
            href={href(views[0])}
            aria-current={views.some((each) => each === view) ? "page" : undefined}
          >
            <Icon name={icon} />
            {name}
            {views[0] === "stuck" && total > 0 && (
              <span class="count warning">
                {count(
                  total,
                  stuck.some((each) => each.more),
                )}
              </span>
            )}
          </a>
        ))}
      </nav>
      <footer class="muted">
        Version {session.version} · <a href="licences.txt">Licences</a>
      </footer>
    </aside>
  );
}
