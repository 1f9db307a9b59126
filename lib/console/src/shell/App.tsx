import type { FunctionComponent } from "preact";
import { useErrorBoundary, useLayoutEffect, useRef } from "preact/hooks";
import { ActionDialog } from "../actions/ActionDialog";
import { Toast } from "../actions/Toast";
import { get } from "../api/client";
import { useLive, usePolled } from "../api/live";
import type { KindView, Session } from "../api/types";
import { ActorPage } from "../pages/actor/ActorPage";
import { ActorsPage } from "../pages/ActorsPage";
import { AuditPage } from "../pages/AuditPage";
import { DeadLettersPage } from "../pages/DeadLettersPage";
import { DeliveryPage } from "../pages/DeliveryPage";
import { OverviewPage } from "../pages/overview/OverviewPage";
import { ProjectionsPage } from "../pages/ProjectionsPage";
import { QueuesPage } from "../pages/QueuesPage";
import { RunPage } from "../pages/run/RunPage";
import { SchedulesPage } from "../pages/SchedulesPage";
import { SearchPage } from "../pages/SearchPage";
import { StuckPage } from "../pages/StuckPage";
import { WorkflowsPage } from "../pages/WorkflowsPage";
import { useRoute, type View } from "../route";
import { setClock, SystemContext } from "../system";
import { Empty } from "../ui/layout";
import { Banners } from "./Banners";
import { Sidebar } from "./Sidebar";
import { TopBar } from "./TopBar";

const pages: Record<View, FunctionComponent> = {
  overview: OverviewPage,
  stuck: StuckPage,
  workflows: WorkflowsPage,
  run: RunPage,
  schedules: SchedulesPage,
  actors: ActorsPage,
  actor: ActorPage,
  delivery: DeliveryPage,
  queues: QueuesPage,
  "dead-letters": DeadLettersPage,
  projections: ProjectionsPage,
  audit: AuditPage,
  search: SearchPage,
};

function Page({ view }: { view: string }) {
  const [error] = useErrorBoundary((thrown) => console.error(thrown)) as [unknown, unknown];
  if (error)
    return (
      <Empty icon="warning" title="This page has failed">
        Reload it: the program may have a newer console than this tab.
      </Empty>
    );
  if (!Object.hasOwn(pages, view))
    return (
      <Empty icon="search" title="There is no such page">
        Check the address, or choose a page from the menu.
      </Empty>
    );
  const Shown = pages[view as View];
  return <Shown />;
}

async function loadOverview(signal: AbortSignal) {
  const overview = await get("overview", {}, signal);
  setClock(overview.time);
  return overview;
}

async function loadKinds(signal: AbortSignal) {
  const kinds: KindView[] = [];
  let after = "";
  do {
    const page = await get("kinds", { after, limit: 1000 }, signal);
    kinds.push(...page.items);
    after = page.next;
  } while (after && kinds.length < 5000);
  return kinds;
}

const seldom = 30_000;

export function App({ signedIn }: { signedIn: Session }) {
  const session = useLive("session", {}, seldom).data ?? signedIn;
  const overview = usePolled("overview", loadOverview);
  const kinds = usePolled("kinds", loadKinds, seldom);

  const { view, params } = useRoute();
  // A filter changes the view in place. Anything else is another page.
  const page = JSON.stringify([
    view,
    params.id && [params.kind, params.id, params.delivery],
    params.queue,
  ]);
  const main = useRef<HTMLElement>(null);
  const shown = useRef(page);
  useLayoutEffect(() => {
    if (shown.current !== page && !document.activeElement?.matches("#search"))
      main.current?.focus({ preventScroll: true });
    shown.current = page;
    scrollTo(0, 0);
  }, [page, params.after]);

  return (
    <SystemContext.Provider value={{ session, overview, kinds }}>
      <a
        class="skip button primary"
        href="#main"
        onClick={(event) => {
          event.preventDefault();
          main.current?.focus();
        }}
      >
        Skip to the content
      </a>
      <div class="shell">
        <Sidebar />
        <div class="column">
          <div class="top">
            <TopBar />
            <Banners />
          </div>
          <main ref={main} id="main" tabIndex={-1}>
            <Page key={page} view={view} />
          </main>
        </div>
      </div>
      <ActionDialog />
      <Toast />
    </SystemContext.Provider>
  );
}
