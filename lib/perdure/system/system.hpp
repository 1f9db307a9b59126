#pragma once

#include <array>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string_view>
#include <type_traits>
#include <utility>
#include <vector>

#include "perdure/actor/detail/kind.hpp"
#include "perdure/core/log.hpp"
#include "perdure/persistence/index.hpp"
#include "perdure/persistence/persistent_actor.hpp"
#include "perdure/persistence/registered_reader.hpp"
#include "perdure/runtime/task_of.hpp"
#include "perdure/system/detail/launch.hpp"
#include "perdure/system/entities.hpp"
#include "perdure/system/metrics.hpp"
#include "perdure/system/options.hpp"

#pragma GCC visibility push(default)

namespace perdure {

namespace detail {
class NodeRunner;
class Node;
}  // namespace detail

/// Actors, their schedulers and their journal. Every function may be called from any thread, unless
/// it says otherwise.
class System {
 public:
  /// Opens the journal and starts the threads, for a program that has a main loop of its own. It
  /// installs no signal handler.
  static Result<std::unique_ptr<System>> start(Options options);
  System(const System&) = delete;
  System& operator=(const System&) = delete;
  /// Shuts down, with `Options::shutdownGrace`. Not on a scheduler's thread, or in work that this
  /// system has offloaded.
  ~System();

  /// Runs `task` on a scheduler and waits for it. On a scheduler's thread, or in work that this
  /// system has offloaded, it fails instead.
  template <class T>
  Result<T> blockOn(Task<Result<T>> task) {
    if (auto allowed = checkMayBlock(); !allowed) return fail(std::move(allowed).error());
    std::optional<Result<T>> outcome;
    const detail::Latch ended;
    launchBorrowing(std::move(task), [&](Result<T> result) {
      outcome.emplace(std::move(result));
      ended.set();
    });
    ended.wait();
    return std::move(*outcome);
  }
  /// The same for the task that `callable` returns, which is called on the scheduler.
  template <detail::MakesResultTask F>
  auto blockOn(F&& callable) {
    return blockOn(detail::keepAndRun(std::forward<F>(callable)));
  }

  /// Runs `task` on a scheduler, and calls `done`, which must not throw, once with its result. An
  /// exception becomes an error, and a shutdown that cuts it short gives Stopped.
  template <class T, class F>
  void launch(Task<Result<T>> task, F done) {
    static_assert(std::is_invocable_v<F, Result<T>>,
                  "perdure: the callback takes the task's Result");
    detail::requireOwnCaptures(task, "launch");
    if constexpr (std::is_invocable_v<F, Result<T>>) {
      launchBorrowing(std::move(task), std::move(done));
    }
  }
  /// The same for the task that `callable` returns. The callable is kept until that has ended.
  template <detail::MakesResultTask Callable, class F>
  void launch(Callable&& callable, F done) {
    launch(detail::keepAndRun(std::forward<Callable>(callable)), std::move(done));
  }

  /// Lets mailboxes drain for up to half of `grace`, stops every actor, and closes the journal.
  /// TimedOut if actors had to be destroyed where they stood; nothing acknowledged is lost even
  /// then. It fails where `blockOn` does: call `requestStop` there.
  Result<void> shutdown(Duration grace);
  /// Completes once a stop is wanted: by `requestStop`, a shutdown, a failure of the journal, or a
  /// signal under `run`.
  Task<void> stopRequested();
  void requestStop();

  /// Starts one actor. The arguments are kept, and passed to its constructor at each restart. If
  /// the name is taken or over its limit, that is logged and every call on the reference fails.
  template <class A, class... Args>
  ActorRef<A> spawn(std::string_view name, Args... arguments) {
    return detail::RefAccess::make<A>(spawnKind(name, describe<A>(std::move(arguments)...)));
  }
  /// The same for a kind of entities, whose name has 1 to 128 bytes and no '/'. Those with
  /// unsettled deliveries or due timers load by themselves.
  template <class A, class... Args>
  Entities<A> host(std::string_view kind, Args... arguments) {
    return Entities<A>(hostKind(kind, describe<A>(std::move(arguments)...)));
  }
  /// "kind", or "peer/kind". It is valid before `host`, so cycles can be wired.
  template <class P>
  Entities<P> entities(std::string_view kind) {
    return Entities<P>(directoryOf(kind));
  }
  /// "peer/name", of an actor that the peer spawns. "/name" is one of this system's.
  template <class P>
  ActorRef<P> remote(std::string_view peerAndName) {
    return detail::RefAccess::make<P>(remoteTarget(peerAndName));
  }

  /// Where it listens, in numbers and with the port that was picked. Empty if it does not.
  std::string address() const;
  /// The same for `Options::admin`.
  std::string adminAddress() const;
  /// Adds or changes an entry of `Options::peers`; an empty address removes it. A change drops the
  /// connection to that peer. Invalid if the name or the address is malformed.
  Result<void> setPeer(std::string name, std::string address);

  /// Lets a peer that has come back with another store, or a restored one, get deliveries again.
  /// It accepts the store that the peer shows now, and waits up to `peerTimeout` for it to connect.
  Task<Result<void>> acceptPeerStore(std::string name);

  /// The deliveries and timers of this node's actors that wait for a decision: at most `limit`, in
  /// no order. After a start it first waits for their senders to load, and gives TimedOut if that
  /// takes longer than `Limits::timeout`.
  Task<Result<std::vector<Unconfirmed>>> heldDeliveries(std::size_t limit = 1000);
  /// Completes once the decision is durable. NotFound if that delivery is no longer held.
  Task<Result<void>> decide(const Unconfirmed& held, Decision decision);

  /// Completes once what was deleted or purged before the call is in none of the journal's files,
  /// or in none of its rows on PostgreSQL. It reads the whole store while writes go on, so call it
  /// once for many deletions. It waits for readers that began earlier, such as a backup, and can be
  /// cancelled. Corrupt if damage may have kept something from being erased.
  Task<Result<void>> eraseDeleted();

  /// Nothing else is reachable from the network. If `P` is a `Messages<...>`, only those are.
  template <class P>
  void expose(const ActorRef<P>& actor) {
    exposeTarget(detail::RefAccess::target(actor), namesIn(static_cast<const P*>(nullptr)));
  }
  template <class P>
  void expose(const Entities<P>& kind) {
    exposeDirectory(kind.directory_, namesIn(static_cast<const P*>(nullptr)));
  }

  /// The events with that tag, of all actors, in the order of their commits.
  template <class... E>
  EventStream<E...> eventsByTag(std::string_view tag, Offset after) {
    return EventStream<E...>(cursorByTag(tag, after));
  }
  /// The events of one actor. The kind of a spawned actor is empty.
  template <class... E>
  EventStream<E...> eventsById(std::string_view kind, std::string_view id, Offset after) {
    return EventStream<E...>(cursorById(kind, id, after));
  }
  /// The same, after an event's number. A number cannot tell the histories of a restored store
  /// apart, so one from after the first restore is refused, as is one past the end.
  template <class... E>
  EventStream<E...> eventsById(std::string_view kind, std::string_view id,
                               std::uint64_t after = 0) {
    return EventStream<E...>(cursorById(kind, id, after));
  }

  /// All of the index that actors fill with `indexAs`. One that nobody has used is empty.
  IndexQuery index(std::string_view name);

  /// The stored position of a reader, whose name has 1 to 100 bytes, in the events of a tag or of
  /// one actor. These two only make the handle.
  RegisteredReader tagReader(std::string_view name, std::string_view tag);
  RegisteredReader actorReader(std::string_view name, std::string_view kind, std::string_view id);
  /// All that are registered in the journal, by any node.
  Task<Result<std::vector<ReaderStatus>>> readers();
  /// Drops the readers with that name, whatever they read. NotFound if there is none.
  Task<Result<void>> dropReader(std::string name);

  Metrics metrics() const;
  /// Adds a line to the system's log, under its level and its rate limit.
  void log(LogLevel level, std::string_view text) const;

 private:
  friend class detail::NodeRunner;
  friend class detail::Node;
  System(detail::Node& node, std::unique_ptr<detail::NodeRunner> runner);

  template <class A, class... Args>
  static detail::Kind describe(Args... arguments) {
    detail::Kind kind = detail::kindOf<A>(std::move(arguments)...);
    kind.state = detail::Persistence::stateTypeOf(static_cast<const A*>(nullptr));
    if (kind.state != nullptr) kind.eventUpgrades = kind.state->history.upgrades();
    static const Error* const defect = detail::findDefect(kind);
    kind.defect = defect;
    return kind;
  }

  template <class T, class F>
  void launchBorrowing(Task<Result<T>> task, F done) {
    post(detail::runAndComplete(detail::CallbackOnce<T, F>(std::move(done)), std::move(task)));
  }

  /// Nothing for an actor's class, which stands for its whole protocol.
  using MessageNames = std::optional<std::span<const std::string_view>>;
  static MessageNames namesIn(const void*) { return std::nullopt; }
  template <class... M>
  static MessageNames namesIn(const Messages<M...>*) {
    static constexpr std::array<std::string_view, sizeof...(M)> names{detail::storedName<M>()...};
    return names;
  }

  Result<void> checkMayBlock() const;
  void post(Task<void> task);
  detail::TargetPtr spawnKind(std::string_view name, detail::Kind kind);
  detail::EntityDirectoryPtr hostKind(std::string_view name, detail::Kind kind);
  std::shared_ptr<detail::EntityDirectory> directoryOf(std::string_view kind);
  detail::TargetPtr remoteTarget(std::string_view peerAndName);
  void exposeTarget(const detail::TargetPtr& target, MessageNames messages);
  void exposeDirectory(const detail::EntityDirectoryPtr& directory, MessageNames messages);
  std::shared_ptr<detail::EventCursor> cursorByTag(std::string_view tag, const Offset& after);
  std::shared_ptr<detail::EventCursor> cursorById(std::string_view kind, std::string_view id,
                                                  std::uint64_t after);
  std::shared_ptr<detail::EventCursor> cursorById(std::string_view kind, std::string_view id,
                                                  const Offset& after);

  detail::Node& node_;
  /// Null in the System that actors and simulations see, which the node owns.
  std::unique_ptr<detail::NodeRunner> runner_;
};

using App = std::function<Task<Result<void>>(System&)>;

/// Starts a system, runs `app` on it, and shuts down when that returns. It logs a failure.
///
/// SIGINT and SIGTERM complete `stopRequested`; an app that awaits it then has the grace to return,
/// and under any other the system shuts down at once. A second signal ends the process, unless it
/// comes within half a second of the first.
///
/// An app that awaits `stopRequested` decides the result, which is TimedOut if it does not return
/// within the grace. Any other app that a signal interrupts gives Stopped, whatever it returns.
[[nodiscard]] Result<void> run(Options options, App app);

}  // namespace perdure

#pragma GCC visibility pop
