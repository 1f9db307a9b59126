#include "perdure/http/detail/service.hpp"

#include <fmt/format.h>

#include "perdure/core/detail/propagate.hpp"
#include "perdure/core/detail/text.hpp"
#include "perdure/http/detail/openapi.hpp"
#include "perdure/http/detail/problems.hpp"
#include "perdure/http/detail/syntax.hpp"
#include "perdure/http/detail/wire.hpp"

namespace perdure::http::detail {
namespace {

Result<void> checkLimits(const ServerLimits& limits) {
  if (limits.head < 256 || limits.head > (std::size_t{1} << 20)) {
    return fail(ErrorCode::Invalid, "ServerLimits::head is from 256 bytes to 1 MiB");
  }
  if (limits.body > limits.allBodies) {
    return fail(ErrorCode::Invalid, "ServerLimits::allBodies must be at least ServerLimits::body");
  }
  const Duration shortest =
      std::min({limits.headTimeout, limits.bodyTimeout, limits.idleTimeout, limits.writeTimeout});
  if (limits.connections == 0 || shortest <= Duration::zero()) {
    return fail(ErrorCode::Invalid, "the connections and timeouts of ServerLimits must be above 0");
  }
  return {};
}

/// A request meant for a proxy names the host in its target too. This leaves only the path.
Checked<void> dropAuthority(Message& request, std::string_view host) {
  std::string_view target = request[request.target];
  const std::string scheme = lowerCase(takeUntil(target, ':'));
  if ((scheme != "http" && scheme != "https") || !target.starts_with("//")) return {};
  if (!equalsIgnoringCase(target.substr(2, target.find('/', 2) - 2), host)) {
    return refuse(400, "the target and the Host header name different hosts");
  }
  const auto dropped = static_cast<std::uint32_t>(scheme.size() + 3 + host.size());
  request.target = {request.target.begin + dropped, request.target.size - dropped};
  return {};
}

Response preflightAnswer(const Request& request, std::string_view method) {
  return Response(204)
      .with("Access-Control-Allow-Methods", std::string(method))
      .with("Access-Control-Allow-Headers",
            std::string(request.header("Access-Control-Request-Headers").value_or("")))
      .with("Access-Control-Max-Age", "600");
}

Response noRoute(std::string allowed) {
  if (allowed.empty()) return problem(404, "nothing is exposed at this path");
  Response response = problem(405, "this path takes only " + allowed);
  return std::move(response).with("Allow", std::move(allowed));
}

}  // namespace

Service::Service(System& system, ServerOptions options, bool loopbackOnly)
    : system_(system), options_(std::move(options)), guards_(options_, loopbackOnly) {}

Result<std::unique_ptr<Service>> Service::make(System& system, ServerOptions options, Routes routes,
                                               bool loopbackOnly) {
  PERDURE_DO(checkLimits(options.limits));
  PERDURE_DO(Guards::checkOptions(options));
  if (!areSendable(options.headers, {})) {
    return fail(ErrorCode::Invalid, "ServerOptions::headers has a malformed name, or a line break");
  }
  auto service = std::make_unique<Service>(system, std::move(options), loopbackOnly);
  PERDURE_DO(service->addRoutes(std::move(routes)));
  return service;
}

Result<void> Service::addRoutes(Routes routes) {
  if (routes.defect_) return fail(*routes.defect_);
  for (Route& route : routes.routes_) PERDURE_DO(routes_.add(std::move(route)));

  Routes own;
  if (options_.openApi) {
    own.constant("/openapi.json", Response(200, "application/json",
                                           openApiDocument(routes_, !options_.token.empty())));
  }
  if (options_.health) {
    own.get("/healthz", [](const Request&) { return text("ok\n"); }, Access::Open);
    own.get("/readyz", [this](const Request&) { return readiness(); }, Access::Open);
  }
  if (options_.metrics) {
    own.get("/metrics", [this](const Request&) {
      return Response(200, "text/plain; version=0.0.4; charset=utf-8",
                      toPrometheus(system_.metrics()) + metrics_.toPrometheus(routes_));
    });
  }
  for (Route& route : own.routes_) {
    const Result<void> added = routes_.add(std::move(route));
    if (added) continue;
    return fail(ErrorCode::Invalid,
                added.error().message + ": to serve your own, turn it off in ServerOptions");
  }
  return {};
}

Task<Response> Service::readiness() {
  if (stopping_) co_return problem(503, "the service is stopping");
  if (!options_.ready) co_return text("ready\n");
  const Result<void> ready = co_await options_.ready();
  if (ready) co_return text("ready\n");
  system_.log(LogLevel::Warning, "the service is not ready: " + toString(ready.error()));
  co_return problem(503, "the service is not ready; its log says why");
}

Checked<void> Service::checkHead(Message& request, Admission& admission) {
  const std::optional<std::string_view> host = request.header("Host");
  if (!host && request.isHttp11) return refuse(400, "an HTTP/1.1 request needs a Host header");
  Checked<void> checked;
  if (host) checked = guards_.checkHost(*host);
  if (checked && !request[request.target].starts_with('/')) {
    checked = dropAuthority(request, host.value_or(""));
  }
  const std::optional<std::string_view> origin = request.header("Origin");
  if (!checked || !origin) return checked;
  if (guards_.isListed(*origin)) admission.listedOrigin = *origin;
  return guards_.checkOrigin(*origin, host.value_or(""));
}

Service::Admission Service::admit(Request& request) {
  Admission admission;
  request.route_ = {};
  request.refusal_.reset();
  const auto refused = [&](const Refusal& refusal) {
    admission.response = problemOf(refusal);
    return std::move(admission);
  };
  if (const auto checked = checkHead(request.message_, admission); !checked) {
    return refused(checked.error());
  }
  auto match = routes_.find(request.method(), request.path(), request.parameters_);
  if (!match) return refused(match.error());
  admission.route = match->entry;
  if (admission.route != nullptr) request.route_ = admission.route->route.pattern;

  if (!admission.listedOrigin.empty() && request.method() == "OPTIONS") {
    if (const auto method = request.header("Access-Control-Request-Method")) {
      admission.response = preflightAnswer(request, *method);
      return admission;
    }
  }
  if (admission.route == nullptr || !admission.route->route.open) {
    if (const auto known = guards_.checkToken(request.message_); !known) {
      return refused(known.error());
    }
  }
  if (admission.route == nullptr) admission.response = noRoute(std::move(match->allowed));
  return admission;
}

bool Service::asksHook(const Admission& admission) const {
  if (!options_.authorise) return false;
  if (!admission.response) return !admission.route->route.open;
  // Whether a path exists is not for strangers to know.
  return admission.response->status == 404 || admission.response->status == 405;
}

Task<void> Service::authorise(const Request& request, Admission& admission) {
  Result<void> allowed;
  try {
    allowed = co_await options_.authorise(request);
  } catch (...) {
    allowed = fail(ErrorCode::Unavailable,
                   "the authorisation hook threw: " + describe(std::current_exception()));
    system_.log(LogLevel::Warning, allowed.error().message);
  }
  if (allowed) co_return;
  if (allowed.error().code == ErrorCode::Rejected) {
    admission.response =
        problem(request.header("Authorization") ? 403 : 401, allowed.error().message);
  } else {
    // Whatever became of the hook's own calls, the request has not been handled.
    logFailure(request, allowed.error());
    admission.response = problem(503, "the request could not be authorised; try again later");
  }
}

Task<Response> Service::respond(const Request& request, const Route& route) {
  try {
    Result<Response> response = co_await route.handler(request);
    if (!response) co_return failureOf(request, response.error());
    if (response->status >= 200 && response->status <= 599 &&
        areSendable(response->headers, response->contentType)) {
      co_return std::move(*response);
    }
    const Error unsendable(ErrorCode::OutcomeUnknown,
                           "its response has a status outside 200 to 599, or a header with a line "
                           "break, with a malformed name, or of over 32 KiB");
    co_return failureOf(request, unsendable);
  } catch (...) {
    co_return failureOf(request, errorOf(std::current_exception()));
  }
}

Response Service::failureOf(const Request& request, const Error& error) const {
  if (request.refusal_ && error.code == ErrorCode::Invalid &&
      error.message == request.refusal_->detail) {
    return problemOf(*request.refusal_);
  }
  if (!isShownToClients(error)) logFailure(request, error);
  return problemOf(error);
}

void logFailure(const Request& request, const Error& error) {
  // These come by the thousand under overload, or at a client's whim.
  const bool routine = error.code == ErrorCode::Unavailable || error.code == ErrorCode::NotFound ||
                       error.code == ErrorCode::Cancelled;
  constexpr std::size_t shown = 200;
  request.system().log(routine ? LogLevel::Debug : LogLevel::Warning,
                       fmt::format("{} {} failed: {}", printable(request.method(), shown),
                                   printable(request.path(), shown), toString(error)));
}

}  // namespace perdure::http::detail
