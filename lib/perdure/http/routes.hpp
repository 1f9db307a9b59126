#pragma once

#include <concepts>
#include <optional>
#include <string>
#include <type_traits>
#include <utility>
#include <vector>

#include "perdure/http/detail/exposed.hpp"
#include "perdure/http/detail/exposed_runs.hpp"
#include "perdure/http/detail/route.hpp"

#pragma GCC visibility push(default)

namespace perdure::http {

/// Whether a route needs the server's token and authorisation hook.
enum class Access {
  Guarded,
  /// For a sign-in page, or a webhook that checks a signature itself.
  Open,
};

namespace detail {

template <class F>
using HandlerResult = std::invoke_result_t<F&, const Request&>;

template <class F>
concept RouteHandler = std::same_as<HandlerResult<F>, Task<Result<Response>>> ||
                       std::same_as<HandlerResult<F>, Task<Response>> ||
                       std::convertible_to<HandlerResult<F>, Result<Response>>;

/// Each form of a handler's result, as a Handler's.
inline Task<Result<Response>> asHandlerTask(Task<Result<Response>> task) { return task; }
Task<Result<Response>> asHandlerTask(Task<Response> task);
Task<Result<Response>> asHandlerTask(Result<Response> response);

}  // namespace detail

/// All that a server answers. Nothing else can be reached. A mistake here, such as two routes for
/// one method and path, makes `serve` fail with Invalid.
class Routes {
 public:
  /// `POST /KIND/ID/MESSAGE` asks, for each message of `P` by its stored name. Pass
  /// `system.entities<Messages<...>>(kind)` to expose only some of an actor's messages.
  template <class P>
  void expose(const Entities<P>& kind) {
    addAsks(detail::pathOfKind(detail::RefAccess::target(kind["?"])), detail::Protocol<P>{},
            [kind](const Request& request) { return kind[request.parameter("id")]; });
  }
  /// The same for one actor: `POST /NAME/MESSAGE`.
  template <class P>
  void expose(const ActorRef<P>& actor) {
    addAsks(detail::pathOfActor(detail::RefAccess::target(actor)), detail::Protocol<P>{},
            [actor](const Request&) { return actor; });
  }
  /// Below `/KIND/ID`: `POST` of `/start`, of each signal's stored name and of `/cancel`, and `GET`
  /// of `/status`, `/result` and `/events`.
  template <class W>
  void expose(const Workflows<W>& kind) {
    addRuns(kind,
            detail::WorkflowTypes::of<detail::workflow::InputOf<W>>(typename W::PerdureSignals{}));
  }
  /// `GET /events/TAG` sends the events with that tag as server-sent events, if their type is among
  /// `E`. It begins with the first, or after the one that `Last-Event-ID` names.
  template <perdure::detail::Named... E>
  void exposeTag(std::string tag) {
    static_assert(sizeof...(E) > 0, "perdure: list the types of the events to expose");
    routes_.push_back(detail::tagRoute(std::move(tag), detail::TagFeed<E...>::open));
  }

  /// A route of your own. In `pattern`, `{name}` stands for one segment of the path, and a last
  /// `{name...}` for all the rest; a literal segment wins over both. `handler` takes a
  /// `const Request&`, and gives a Response or a `Result<Response>`, directly or as a Task. It is
  /// kept, with its captures, for as long as the server.
  template <detail::RouteHandler F>
  void add(std::string method, std::string pattern, F handler, Access access = Access::Guarded) {
    routes_.push_back({std::move(method), std::move(pattern),
                       [kept = std::make_shared<F>(std::move(handler))](const Request& request) {
                         return detail::asHandlerTask(detail::callKept(*kept, request));
                       },
                       access == Access::Open});
  }
  /// It answers HEAD too.
  template <detail::RouteHandler F>
  void get(std::string pattern, F handler, Access access = Access::Guarded) {
    add("GET", std::move(pattern), std::move(handler), access);
  }
  template <detail::RouteHandler F>
  void post(std::string pattern, F handler, Access access = Access::Guarded) {
    add("POST", std::move(pattern), std::move(handler), access);
  }
  /// Answers each GET of `path` with `response`. It adds an ETag, so that a browser fetches the
  /// body again only when it has changed.
  void constant(std::string path, Response response, Access access = Access::Guarded);

 private:
  friend class detail::Service;

  template <class... M, class Find>
  void addAsks(const Result<std::string>& path, Messages<M...>, const Find& find) {
    if (!path) return noteDefect(path.error());
    (routes_.push_back(detail::askRoute<M>(*path, find)), ...);
  }
  void addRuns(const WorkflowKind& kind, const detail::WorkflowTypes& types);
  void noteDefect(const Error& error);

  std::vector<detail::Route> routes_;
  std::optional<Error> defect_;
};

}  // namespace perdure::http

#pragma GCC visibility pop
