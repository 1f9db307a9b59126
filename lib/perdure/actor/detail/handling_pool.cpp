#include "perdure/actor/detail/handling_pool.hpp"

namespace perdure::detail {

HandlingPool::~HandlingPool() {
  for (Handling* spare : spares_) {
    spare->cell = nullptr;
    spare->retain();
    spare->destroyTask();
    spare->release();
  }
}

[[gnu::noinline]] Handling& HandlingPool::make(Cell& owner) {
  return *new Handling(owner, Handling::Role::Message);
}

}  // namespace perdure::detail
