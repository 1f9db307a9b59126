#pragma once

#include <cstddef>

#include "perdure/runtime/detail/scheduler.hpp"

namespace perdure::detail {

class DurableCell;

/// Unloads one shard's persistent entities, least recently used first: those that have been idle
/// for long, and any idle one while too many are loaded.
class Unloader {
 public:
  Unloader(Scheduler& scheduler, Duration after, std::size_t limit)
      : scheduler_(scheduler), after_(after), limit_(limit) {}

  void added();
  /// `unloaded` is true if the unloader chose it, and so has stopped counting it already.
  void removed(bool unloaded) {
    invariant(unloaded || staying_ != 0, "the unloader counts each entity that is loaded");
    staying_ -= unloaded ? 0 : 1;
  }
  /// A message reached an entity while it was being unloaded.
  void reloaded() { added(); }
  void idle(DurableCell& cell);

 private:
  void sweep();
  void unloadIfIdle(DurableCell& cell);

  Scheduler& scheduler_;
  const Duration after_;
  const std::size_t limit_;
  std::size_t staying_ = 0;
  /// A cell that turns out to be busy leaves it, to come back when it is next idle.
  List<DurableCell, Unloader> idle_;
  /// The same for those that have asked for `Unloading::AtOnce`.
  List<DurableCell, Unloader> eager_;
  MemberJob<Unloader, &Unloader::sweep> job_{*this};
  MemberTimer<Unloader, &Unloader::sweep> timer_{*this};
};

}  // namespace perdure::detail
