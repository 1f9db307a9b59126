// The things of one type that may be stuck, so that a search need not look at all the others.
#pragma once

#include "perdure/runtime/detail/list.hpp"

namespace perdure::detail {

template <class T>
struct Watched : ListHook<> {
  explicit Watched(T* watched = nullptr) : subject(watched) {}
  /// Null in the marks of a WatchWalk.
  T* const subject;
};

template <class T>
using WatchList = List<Watched<T>>;

/// Gives once each of those that stay listed from its beginning on. The list may change between
/// two calls, and may have other walks.
template <class T>
class WatchWalk {
 public:
  explicit WatchWalk(WatchList<T>& list) : list_(list) {
    list.pushFront(position_);
    list.pushBack(end_);
  }

  /// Null at the end.
  T* next() {
    while (list_.after(position_) != &end_) {
      Watched<T>& passed = *list_.after(position_);
      list_.insertBefore(list_.after(passed), position_);
      if (passed.subject != nullptr) return passed.subject;
    }
    return nullptr;
  }

 private:
  WatchList<T>& list_;
  Watched<T> position_;
  Watched<T> end_;
};

}  // namespace perdure::detail
