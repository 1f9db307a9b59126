// The module's namespace lies outside perdure::detail, so that it sees of the library only the
// public API and the checks that are named here.
#pragma once

#include "perdure/actor/extension.hpp"
#include "perdure/core/detail/invariant.hpp"

#pragma GCC visibility push(default)

namespace perdure::workflow_detail {

using namespace extension;  // NOLINT(google-build-using-namespace)
using detail::brokenInvariant;
using detail::invariant;

}  // namespace perdure::workflow_detail

namespace perdure::detail {
namespace workflow = workflow_detail;
}  // namespace perdure::detail

#pragma GCC visibility pop
