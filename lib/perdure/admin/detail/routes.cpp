#include "perdure/admin/detail/routes.hpp"

#include <algorithm>
#include <array>
#include <cerrno>

#include "perdure/admin/detail/actor_views.hpp"
#include "perdure/admin/detail/catalog.hpp"
#include "perdure/admin/detail/console_files.hpp"
#include "perdure/admin/detail/overview.hpp"
#include "perdure/admin/detail/prometheus.hpp"
#include "perdure/admin/detail/query.hpp"
#include "perdure/admin/detail/search.hpp"
#include "perdure/admin/detail/stored.hpp"
#include "perdure/admin/detail/stuck_work.hpp"
#include "perdure/admin/detail/workflow_views.hpp"
#include "perdure/core/detail/invariant.hpp"
#include "perdure/http/detail/problems.hpp"
#include "perdure/system/detail/node.hpp"

namespace perdure::admin {
namespace {

using http::Request;
using http::Response;

/// Unlike a service's clients, an operator is told an error's own message.
Response problemFor(const Error& error) {
  return http::detail::problemOf(error.code, error.message).with("Cache-Control", "no-store");
}

template <class T>
Response responseTo(const Result<T>& value) {
  return value ? http::json(*value).with("Cache-Control", "no-store") : problemFor(value.error());
}

template <class T>
Task<Response> answer(Task<Result<T>> viewing) {
  const Result<T> value = co_await viewing;
  co_return responseTo(value);
}

Task<Response> answer(Response response) { co_return response; }

template <class T>
Task<Result<Page<T>>> asPage(Task<Result<std::vector<T>>> listing) {
  Page<T> page;
  PERDURE_TRY(page.items, co_await listing);
  co_return page;
}

Response sessionOf(const Context& context, const Request& request) {
  const Options& options = detail::Node::of(context.system).options();
  const bool atRest = stored::isAtRest(context.system);
  const Result<Session> session =
      Session{atRest ? Role::Reader : context.gate.roleOf(request).value_or(Role::Reader), atRest,
              options.name.empty() ? program_invocation_short_name : options.name, PERDURE_RELEASE,
              wallClock()};
  return responseTo(session);
}

Task<Result<Response>> takeAction(Context& context, const Request& request) {
  if (stored::isAtRest(context.system)) {
    co_return http::problem(403,
                            "this store is shown without its program, so nothing can act on it");
  }
  if (context.gate.roleOf(request) != Role::Operator) {
    co_return http::problem(403, "this token can only read");
  }
  PERDURE_TRY(const Action action, request.json<Action>());
  PERDURE_TRY(const std::optional<std::string> key, request.idempotencyKey());
  const Result<Outcome> outcome = co_await context.actions.take(action, request.peerAddress(), key);
  co_return responseTo(outcome);
}

Task<Response> serveMetrics(System& system) {
  std::string text = co_await scrape(system);
  co_return Response(200, std::string(prometheusType), std::move(text));
}

std::string_view contentTypeOf(std::string_view name) {
  constexpr auto types = std::to_array<std::pair<std::string_view, std::string_view>>({
      {".html", "text/html; charset=utf-8"},
      {".js", "text/javascript; charset=utf-8"},
      {".css", "text/css; charset=utf-8"},
      {".svg", "image/svg+xml"},
      {".txt", "text/plain; charset=utf-8"},
      {".woff2", "font/woff2"},
  });
  const auto* found =
      std::ranges::find_if(types, [&](const auto& type) { return name.ends_with(type.first); });
  detail::invariant(found != types.end(), "each file of the console has a known type");
  return found->second;
}

void addFiles(http::Routes& routes) {
  for (const auto& [name, bytes] : consoleFiles()) {
    const bool isIndex = name == "index.html";
    const bool signsIn = isIndex || name.starts_with("signin") || name.starts_with("favicon");
    routes.constant(isIndex ? "/" : "/" + std::string(name),
                    Response(200, std::string(contentTypeOf(name)), std::string(bytes)),
                    signsIn ? http::Access::Open : http::Access::Guarded);
  }
}

using View = std::function<Task<Response>(const Query&)>;

void addView(http::Routes& routes, std::string_view name, View view) {
  routes.get("/api/" + std::string(name), [view = std::move(view)](const Request& request) {
    try {
      return view(Query(request));
    } catch (const BadResult& malformed) {
      return answer(http::problem(400, malformed.error().message));
    }
  });
}

void addWorkflowViews(http::Routes& routes, System& system) {
  addView(routes, "workflows",
          [&](const Query& query) { return answer(listWorkflows(system, query.window())); });
  addView(routes, "runs", [&](const Query& query) {
    return answer(findRuns(system, {query.state(), query.text("kind"), query.text("prefix")},
                           query.window()));
  });
  addView(routes, "run", [&](const Query& query) {
    return answer(viewRun(system, query.required("kind"), query.required("id")));
  });
  addView(routes, "steps", [&](const Query& query) {
    const std::optional<std::uint64_t> after = query.afterNumber();
    const std::uint64_t first = after ? std::min<std::uint64_t>(*after, UINT32_MAX - 1) + 1 : 0;
    return answer(listSteps(system, query.required("kind"), query.required("id"),
                            static_cast<std::uint32_t>(first), query.limit()));
  });
  addView(routes, "schedules",
          [&](const Query& query) { return answer(listSchedules(system, query.window())); });
}

void addActorViews(http::Routes& routes, System& system) {
  addView(routes, "kinds",
          [&](const Query& query) { return answer(pageOfKinds(system, query.window())); });
  addView(routes, "actors", [&](const Query& query) {
    return answer(listActors(system, query.text("kind"), query.text("prefix"), query.window()));
  });
  addView(routes, "actor", [&](const Query& query) {
    return answer(showActor(system, query.text("kind"), query.required("id")));
  });
  addView(routes, "events", [&](const Query& query) {
    return answer(listEvents(system, query.text("kind"), query.required("id"),
                             query.afterNumber().value_or(0), query.limit()));
  });
  addView(routes, "delivery", [&](const Query& query) {
    return answer(traceDelivery(system, {Subject::Delivery, query.text("kind"),
                                         query.required("id"), query.required("delivery")}));
  });
  addView(routes, "queues", [&](const Query&) { return answer(asPage(listBrokers(system))); });
  addView(routes, "dead-letters", [&](const Query& query) {
    return answer(listDeadLetters(system, query.required("broker"),
                                  {query.required("queue"), query.afterNumber().value_or(0),
                                   static_cast<std::uint32_t>(query.limit())}));
  });
  addView(routes, "projections",
          [&](const Query&) { return answer(asPage(listProjections(system))); });
}

void addSystemViews(http::Routes& routes, Context& context) {
  System& system = context.system;
  addView(routes, "overview",
          [&](const Query&) { return answer(overviewOf(system, context.sampler)); });
  addView(routes, "samples", [&](const Query& query) {
    return answer(responseTo<Page<Sample>>(Page<Sample>{context.sampler.after(query.afterTime())}));
  });
  addView(routes, "stuck", [&](const Query& query) {
    const StuckQuery which{query.subject(),
                           query.text("kind"),
                           query.text("contains"),
                           {},
                           static_cast<std::uint32_t>(query.limit())};
    return answer(listStuck(system, which, query.window().after));
  });
  addView(routes, "search", [&](const Query& query) {
    return answer(search(system, query.required("text"), query.limit()));
  });
  addView(routes, "audit",
          [&](const Query& query) { return answer(context.auditLog.list(query.window())); });
}

}  // namespace

http::Routes routesOf(Context& context) {
  http::Routes routes;
  addFiles(routes);
  addSystemViews(routes, context);
  addWorkflowViews(routes, context.system);
  addActorViews(routes, context.system);
  routes.get("/api/session", [&](const Request& request) { return sessionOf(context, request); });
  routes.post("/api/sign-in", [&](const Request& request) {
    return sessionOf(context, request).with("Set-Cookie", context.gate.cookie());
  });
  routes.post("/api/actions", [&](const Request& request) { return takeAction(context, request); });
  routes.get("/metrics", [&](const Request&) { return serveMetrics(context.system); });
  return routes;
}

Task<Result<void>> authorise(const Context& context, const Request& request) {
  const auto files = consoleFiles();
  const std::string_view route = request.route();
  const bool isFile =
      !route.empty() && std::ranges::count(files, route.substr(1), &ConsoleFile::name) != 0;
  if (isFile ? context.gate.hasSignedIn(request) : context.gate.roleOf(request).has_value()) {
    co_return {};
  }
  co_return fail(ErrorCode::Rejected,
                 "send a token of this program as Authorization: Bearer TOKEN; `perdure admin "
                 "link` prints one");
}

}  // namespace perdure::admin
