#pragma once

#include <deque>
#include <optional>
#include <vector>

#include "perdure/admin/detail/api.hpp"
#include "perdure/system/system.hpp"

namespace perdure::admin {

/// The cluster's rates and levels over the last hour. It samples whether or not a console is open,
/// since an operator comes after the trouble has begun.
class Sampler {
 public:
  /// Until it is cancelled.
  Task<void> run(System& system);
  /// Oldest first.
  std::vector<Sample> after(Timestamp time) const;
  std::optional<Sample> latest() const;

  /// Takes the next sample. A node that has started since the last one adds nothing to the rates.
  void add(Timestamp time, Duration elapsed, ClusterView cluster);

 private:
  std::deque<Sample> samples_;
  std::optional<ClusterView> last_;
};

}  // namespace perdure::admin
