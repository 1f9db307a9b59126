#pragma once

#include <string>
#include <string_view>

namespace perdure::detail {

/// The nodes that share this one's journal. They relay envelopes to each other, whatever is
/// exposed. Used on shard 0.
class Membership {
 public:
  /// The feature that members list in their greetings.
  virtual std::string feature() const = 0;
  virtual bool includes(std::string_view peer) const = 0;
  /// A peer with that feature has come, has gone or has news. This may not call into Remoting.
  virtual void peerChanged() = 0;

 protected:
  ~Membership() = default;
};

}  // namespace perdure::detail
