#pragma once

#include <span>
#include <vector>

#include "perdure/admin/detail/sampler.hpp"

namespace perdure::admin {

Task<Result<Overview>> overviewOf(System& system, const Sampler& sampler);

/// The worst first. `recent` are the samples of the last half minute.
std::vector<Finding> findingsOf(const Overview& overview, std::span<const Sample> recent);

}  // namespace perdure::admin
