// An intrusive list whose members leave it when they are destroyed.
#pragma once

#include "perdure/core/detail/prefetch.hpp"

#pragma GCC visibility push(default)

namespace perdure::detail {

/// A place in one List at a time. `Tag` tells apart several links of one object.
template <class Tag = void>
class ListHook {
 public:
  ListHook() = default;
  ListHook(const ListHook&) = delete;
  ListHook& operator=(const ListHook&) = delete;
  ~ListHook() { unlink(); }

  bool linked() const { return previous_ != nullptr; }
  void prefetchNeighbours() const {
    prefetch(previous_);
    prefetch(next_);
  }
  void unlink() {
    if (!linked()) return;
    previous_->next_ = next_;
    next_->previous_ = previous_;
    previous_ = nullptr;
  }

 private:
  template <class, class>
  friend class List;
  friend class Port;

  ListHook* previous_ = nullptr;
  ListHook* next_ = nullptr;
};

/// Owns nothing. `T` derives from `ListHook<Tag>`.
template <class T, class Tag = void>
class List {
 public:
  List() { ends_.previous_ = ends_.next_ = &ends_; }
  List(const List&) = delete;
  List& operator=(const List&) = delete;
  ~List() {
    while (!empty()) ends_.next_->unlink();
  }

  bool empty() const { return ends_.next_ == &ends_; }
  /// These four give null past an end. `item` is in this list.
  T* front() const { return member(ends_.next_); }
  T* back() const { return member(ends_.previous_); }
  T* after(const T& item) const { return member(static_cast<const ListHook<Tag>&>(item).next_); }
  T* before(const T& item) const {
    return member(static_cast<const ListHook<Tag>&>(item).previous_);
  }

  /// Starts loading the first three items, each one step further than the next. Call it after each
  /// `popFront`. The first step may only take an item's address, and the others may read it.
  template <class Step1, class Step2, class Step3>
  [[gnu::always_inline]] void prefetchFront(Step1 step1, Step2 step2, Step3 step3) const {
    const T* first = front();
    const T* second = first != nullptr ? after(*first) : nullptr;
    if (second == nullptr) return;
    if (const T* third = after(*second)) step1(*third);
    step2(*second);
    step3(*first);
  }

  /// These three take `item` out of the list that it was in.
  void pushBack(T& item) { link(item, ends_); }
  void pushFront(T& item) {
    static_cast<ListHook<Tag>&>(item).unlink();
    link(item, *ends_.next_);
  }
  /// At the back if `place` is null.
  void insertBefore(T* place, T& item) {
    link(item, place != nullptr ? static_cast<ListHook<Tag>&>(*place) : ends_);
  }

  T* popFront() {
    ListHook<Tag>* first = ends_.next_;
    if (first == &ends_) return nullptr;
    ends_.next_ = first->next_;
    ends_.next_->previous_ = &ends_;
    first->previous_ = nullptr;
    return member(first);
  }

  /// Moves all of `other` to the back.
  void splice(List& other) {
    if (other.empty()) return;
    other.ends_.next_->previous_ = ends_.previous_;
    ends_.previous_->next_ = other.ends_.next_;
    other.ends_.previous_->next_ = &ends_;
    ends_.previous_ = other.ends_.previous_;
    other.ends_.previous_ = other.ends_.next_ = &other.ends_;
  }

 private:
  T* member(ListHook<Tag>* link) const {
    // No link in a list is null. Saying so spares the cast, and each caller, a test (`ping-pong`).
    if (link == nullptr) __builtin_unreachable();
    return link == &ends_ ? nullptr : static_cast<T*>(link);
  }

  static void link(ListHook<Tag>& item, ListHook<Tag>& next) {
    item.unlink();
    item.next_ = &next;
    item.previous_ = next.previous_;
    next.previous_->next_ = &item;
    next.previous_ = &item;
  }

  ListHook<Tag> ends_;
};

}  // namespace perdure::detail

#pragma GCC visibility pop
