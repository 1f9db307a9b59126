#pragma once

#include "perdure/admin/detail/actions.hpp"
#include "perdure/admin/detail/gate.hpp"
#include "perdure/admin/detail/sampler.hpp"
#include "perdure/http/routes.hpp"

namespace perdure::admin {

/// What the routes of one admin server share. It lives on that server's scheduler.
struct Context {
  Context(System& itsSystem, Gate itsGate, std::filesystem::path backups)
      : system(itsSystem),
        gate(std::move(itsGate)),
        actions(system, auditLog, std::move(backups)) {}

  System& system;
  const Gate gate;
  Sampler sampler;
  AuditLog auditLog{system};
  Actions actions;
};

/// The console's files, the API and the metrics. `context` outlives them.
http::Routes routesOf(Context& context);
/// For `ServerOptions::authorise`.
Task<Result<void>> authorise(const Context& context, const http::Request& request);

}  // namespace perdure::admin
