#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <type_traits>
#include <utility>

#include "perdure/actor/detail/exchange.hpp"
#include "perdure/actor/detail/keyed_body.hpp"
#include "perdure/actor/detail/protocol.hpp"

#pragma GCC visibility push(default)

namespace perdure {

template <class P>
class ActorRef;

namespace detail {

/// For the rest of the library, which makes references and looks into them.
struct RefAccess {
  template <class P>
  static ActorRef<P> make(TargetPtr target) {
    return ActorRef<P>(std::move(target));
  }
  template <class P>
  static const TargetPtr& target(const ActorRef<P>& ref) {
    return ref.target_;
  }
};

/// The message of a call `f<M>(fields...)` or `f(message)` to an actor with protocol P.
template <class P, class M, class... A>
BodyPtr makeMessageFor(A&&... fields) {
  if constexpr (checkMessage<P, M, A...>()) {
    return makeBody<Picked<M, A...>>(std::forward<A>(fields)...);
  } else {
    return nullptr;
  }
}

/// All empty for an empty reference.
struct StoredRef {
  std::string peer;
  std::string kind;
  std::string name;
  PERDURE_RECORD("perdure.address", peer, kind, name);
};
StoredRef storeTarget(const TargetPtr& target);
Result<TargetPtr> restoreTarget(const StoredRef& stored);
bool sameTarget(const TargetPtr& one, const TargetPtr& other);
void stopTarget(const TargetPtr& target);

}  // namespace detail

/// A reference with an idempotency key, from `ActorRef::withKey`.
template <class P>
class KeyedRef {
 public:
  KeyedRef withTimeout(Duration timeout) const { return {to_, timeout}; }

  /// As `ActorRef::ask`, but it can be repeated after any error. The actor stores the key and the
  /// answer with its handler's write, and gives that answer to a repeat without handling it.
  template <class M = detail::Deduce, class... A>
  Task<Result<ReplyOf<detail::Picked<M, A...>>>> ask(A&&... message) const {
    using Reply = ReplyOf<detail::Picked<M, A...>>;
    detail::checkRecord<detail::Picked<M, A...>>();
    if constexpr (!std::is_void_v<Reply>) {
      static_assert(detail::Encodable<Reply>,
                    "perdure: a keyed ask stores its reply, which needs PERDURE_RECORD or a Codec");
    }
    detail::BodyPtr body = detail::makeMessageFor<P, M>(std::forward<A>(message)...);
    detail::TargetPtr target = to_.seal(body);
    return detail::request<Reply>(detail::Envelope::Type::KeyedAsk, std::move(target),
                                  std::move(body), timeout_);
  }

 private:
  friend class ActorRef<P>;
  KeyedRef(detail::KeyedTarget to, std::optional<Duration> timeout)
      : to_(std::move(to)), timeout_(timeout) {}

  detail::KeyedTarget to_;
  std::optional<Duration> timeout_;
};

/// Whether a keyed ask is Invalid because the actor has that key for another message.
bool isKeyReused(const Error& error);
/// Whether the OutcomeUnknown of a keyed ask is its last word: the request has taken effect, in
/// whole or in part, and no repeat will get another answer.
bool isPartlyDone(const Error& error);

/// The address of an actor, cheap to copy and usable from any thread. `P` is an actor's class or a
/// `Messages<...>`, and may be incomplete until a call is made. It may be a field of a record.
///
/// Each call takes a message, or a message's type and its fields. `ask`, `send` and `tell` are at
/// most once, and those of one sender arrive in order. Called by a persistent actor, they leave
/// once its earlier writes are durable.
template <class P>
class ActorRef {
 public:
  /// An empty reference, through which every call fails.
  ActorRef() = default;
  template <class Q>
    requires(!std::is_same_v<P, Q>)
  ActorRef(const ActorRef<Q>& other) : target_(other.target_), timeout_(other.timeout_) {
    static_assert(detail::covers<Q>(detail::Protocol<P>{}),
                  "perdure: this actor lacks a message of that protocol");
  }

  /// `Duration::max()` waits for ever.
  ActorRef withTimeout(Duration timeout) const {
    ActorRef copy = *this;
    copy.timeout_ = timeout;
    return copy;
  }

  /// For asking a PersistentActor safely more than once. `key` has 1 to 255 bytes, and names one
  /// request among all to this actor. docs/idempotency.md has the rules.
  KeyedRef<P> withKey(std::string_view key) const {
    return {detail::KeyedTarget(target_, key), timeout_};
  }

  /// Awaits the reply. After TimedOut, Cancelled or OutcomeUnknown it may have been handled.
  /// Under overload it gets Unavailable, and was not.
  template <class M = detail::Deduce, class... A>
  Task<Result<ReplyOf<detail::Picked<M, A...>>>> ask(A&&... message) const& {
    return ActorRef(*this).template ask<M>(std::forward<A>(message)...);
  }
  template <class M = detail::Deduce, class... A>
  Task<Result<ReplyOf<detail::Picked<M, A...>>>> ask(A&&... message) && {
    detail::BodyPtr body = detail::makeMessageFor<P, M>(std::forward<A>(message)...);
    return detail::request<ReplyOf<detail::Picked<M, A...>>>(
        detail::Envelope::Type::Ask, std::move(target_), std::move(body), timeout_);
  }

  /// Awaits room in the mailbox.
  template <class M = detail::Deduce, class... A>
  Task<Result<void>> send(A&&... message) const {
    return detail::request<void>(detail::Envelope::Type::Send, target_,
                                 detail::makeMessageFor<P, M>(std::forward<A>(message)...),
                                 timeout_);
  }

  /// Never waits. A failure that is not known at once, such as a full mailbox on another thread,
  /// goes to the dead-letter hook.
  template <class M = detail::Deduce, class... A>
  [[nodiscard]] Result<void> tell(A&&... message) const {
    return detail::TellEnvelope::tell(target_,
                                      detail::makeMessageFor<P, M>(std::forward<A>(message)...));
  }

  /// Stops the actor after the messages before it. An entity loads again on its next message.
  void stop() const { detail::stopTarget(target_); }

  /// Awaits the actor's end, with its error if it failed. It has no timeout but the reference's
  /// own.
  Task<Result<void>> join() const {
    return detail::request<void>(detail::Envelope::Type::Join, target_, nullptr,
                                 timeout_.value_or(Duration::max()));
  }

  /// Valid for as long as this reference is. Empty if the reference is empty or was refused.
  std::string_view id() const {
    return detail::defectOf(target_) != nullptr ? std::string_view() : target_->key().name();
  }

  /// Compares addresses.
  bool operator==(const ActorRef& other) const { return sameTarget(target_, other.target_); }

 private:
  template <class>
  friend class ActorRef;
  friend struct detail::RefAccess;
  explicit ActorRef(detail::TargetPtr target) : target_(std::move(target)) {}

  detail::TargetPtr target_;
  std::optional<Duration> timeout_;
};

template <class P>
struct Codec<ActorRef<P>> {
  static constexpr std::string_view name = "perdure.actorRef";
  using Stored = detail::StoredRef;
  static Stored toStored(const ActorRef<P>& ref) {
    return detail::storeTarget(detail::RefAccess::target(ref));
  }
  static Result<ActorRef<P>> fromStored(const Stored& stored) {
    return detail::restoreTarget(stored).map(detail::RefAccess::make<P>);
  }
};

}  // namespace perdure

#pragma GCC visibility pop
