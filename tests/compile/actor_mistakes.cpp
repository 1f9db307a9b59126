// Mistakes in actors, and the one error that each gives. See check.py.
#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "perdure/perdure.hpp"

using namespace perdure;

struct Rename {
  std::string name;
  PERDURE_RECORD("rename", name);
};
struct GetName {
  using Reply = std::string;
  PERDURE_RECORD("getName");
};
struct Close {
  PERDURE_RECORD("close");
};
struct Renamed {
  std::string name;
  PERDURE_RECORD("renamed", name);
};
struct Profile {
  using Events = perdure::Events<Renamed>;
  std::string name;
  void apply(const Renamed& event) { name = event.name; }
  PERDURE_RECORD("profile", name);
};

class User : public PersistentActor<Profile, Messages<Rename, GetName>> {
 public:
  Task<Result<void>> handle(Rename request) {
    co_await persist<Renamed>(request.name);
    co_return {};
  }
  Task<std::string> handle(GetName) { co_return state().name; }
};

inline Task<Result<void>> correct(System& system) {
  const ActorRef<Messages<Rename>> user = system.host<User>("user")["ada"];
  const Rename named{"Ada"};
  PERDURE_CHECK(co_await user.ask(named));
  co_return co_await user.ask<Rename>("Ada");
}

template <class State>
struct Keeper : PersistentActor<State, Messages<>> {};

template <class E>
struct Ignoring {
  using Events = perdure::Events<E>;
  void apply(const E&) const {}
};

// These resemble the mistakes with hooks below, and are correct.
class Labelled {
  std::vector<std::string> tags;  // NOLINT(readability-identifier-naming)

 public:
  PERDURE_RECORD("labelled", tags);
};
struct Discreet : Keeper<Ignoring<Labelled>> {
  int options = 0;
  using Keeper::onHeld;
  void onHeld(int);
  Task<Result<void>> onRejected(Unconfirmed delivery) noexcept final;

 protected:
  Task<void> onStop() override;

 private:
  Task<Result<void>> onStart() override;
};
struct Sealed final : Discreet {};
struct Configured : Actor<Messages<>> {
  int options();
};
inline void correctHooks(System& system) {
  system.host<Discreet>("discreet");
  system.host<Sealed>("sealed");
  system.host<Configured>("configured");
}

#ifdef ASKING_AN_UNKNOWN_MESSAGE  // this actor has no such message
auto mistake(ActorRef<User> user) { return user.ask(Close{}); }
#endif

#ifdef SENDING_AN_UNKNOWN_MESSAGE  // this actor has no such message
auto mistake(ActorRef<User> user) { return user.send<Close>(); }
#endif

#ifdef TELLING_AN_UNKNOWN_MESSAGE  // this actor has no such message
auto mistake(ActorRef<User> user) { return user.tell(Close{}); }
#endif

#ifdef WRONG_FIELDS_OF_A_MESSAGE  // wrong fields for this message
auto mistake(ActorRef<User> user) { return user.ask<Rename>(1, 2); }
#endif

#ifdef WIDENING_A_REFERENCE  // this actor lacks a message of that protocol
ActorRef<Messages<Rename, Close>> mistake(ActorRef<User> user) { return user; }
#endif

#ifdef MISSING_HANDLER  // a message has no handle(), or its reply type differs
struct Door : Actor<Messages<Close>> {};
auto mistake(System& system) { return system.spawn<Door>("door"); }
#endif

#ifdef WRONG_REPLY_TYPE  // a message has no handle(), or its reply type differs
struct Badge : Actor<Messages<GetName>> {
  Task<int> handle(GetName);
};
auto mistake(System& system) { return system.host<Badge>("badge"); }
#endif

#ifdef ARGUMENT_THAT_CANNOT_BE_COPIED  // arguments are kept and copied at each restart
struct Door : Actor<Messages<Close>> {
  explicit Door(std::unique_ptr<int>);
  Task<void> handle(Close);
};
auto mistake(System& system) { return system.spawn<Door>("door", std::make_unique<int>()); }
#endif

#ifdef TIMER_OF_AN_UNKNOWN_MESSAGE  // this actor has no such message
struct Mistaken : User {
  void mistake() { startTimer<Close>("key", Duration()); }
};
#endif

#ifdef UNLISTED_EVENT  // this event is not in State::Events
struct Mistaken : User {
  Task<void> mistake() { co_await persist(Close{}); }
};
#endif

#ifdef UNLISTED_EVENT_AMONG_OTHERS  // this event is not in State::Events
struct Mistaken : User {
  void mistake() { persistAsync(event<Renamed>("Ada"), event<Close>()); }
};
#endif

#ifdef WRONG_FIELDS_IN_PERSIST  // wrong fields for this event
struct Mistaken : User {
  Task<void> mistake() { co_await persist<Renamed>(1, 2); }
};
#endif

#ifdef WRONG_FIELDS_IN_EVENT  // wrong fields for this event
auto mistake() { return event<Renamed>(1, 2); }
#endif

#ifdef EVENT_THAT_IS_NO_RECORD  // this type needs PERDURE_RECORD
struct Closed {};
struct Hinge {
  using Events = perdure::Events<Closed>;
  void apply(const Closed&) {}
};
struct Door : PersistentActor<Hinge, Messages<Close>> {
  Task<void> handle(Close) { co_await persist(Closed{}); }
};
#endif

#ifdef UNLISTED_MEMBER_OF_A_STATE  // a member is missing from PERDURE_RECORD
struct History : Profile {
  int changes = 0;
  PERDURE_RECORD("history", name);
};
struct Archivist : PersistentActor<History, Messages<Close>> {
  Task<void> handle(Close) { co_await persist<Renamed>(""); }
};
auto mistake(System& system) { return system.host<Archivist>("archivist"); }
#endif

#ifdef MISSING_APPLY  // the state has no apply() for one of its Events
struct Hinge {
  using Events = perdure::Events<Renamed>;
};
struct Door : PersistentActor<Hinge, Messages<>> {};
auto mistake(System& system) { return system.host<Door>("door"); }
#endif

#ifdef APPLY_THAT_RETURNS_A_STATE  // apply() must return void
struct Hinge {
  using Events = perdure::Events<Renamed>;
  Hinge apply(const Renamed&) const;
  PERDURE_RECORD("hinge");
};
auto mistake(System& system) { return system.host<Keeper<Hinge>>("door"); }
#endif

#ifdef APPLY_THAT_RETURNS_A_RESULT  // apply() must return void
struct Hinge {
  using Events = perdure::Events<Renamed>;
  Result<void> apply(const Renamed&);
  PERDURE_RECORD("hinge");
};
auto mistake(System& system) { return system.host<Keeper<Hinge>>("door"); }
#endif

#ifdef PRIVATE_RECORD_OF_A_STATE  // put PERDURE_RECORD in the public part
struct Hinge {
  using Events = perdure::Events<Renamed>;
  void apply(const Renamed&) {}

 private:
  PERDURE_RECORD("hinge");
};
auto mistake(System& system) { return system.host<Keeper<Hinge>>("door"); }
#endif

#ifdef PRIVATE_ON_LOADED  // declare `void onLoaded()` public
struct Hinge final {
  using Events = perdure::Events<Renamed>;
  void apply(const Renamed&) {}
  PERDURE_RECORD("hinge");

 private:
  void onLoaded();
};
auto mistake(System& system) { return system.host<Keeper<Hinge>>("door"); }
#endif

#ifdef ON_LOADED_WITH_PARAMETERS  // declare `void onLoaded()` public
struct Hinge {
  using Events = perdure::Events<Renamed>;
  void apply(const Renamed&) {}
  PERDURE_RECORD("hinge");
  void onLoaded(int);
  void onLoaded(bool);
};
auto mistake(System& system) { return system.host<Keeper<Hinge>>("door"); }
#endif

#ifdef ON_LOADED_AS_A_COROUTINE  // declare `void onLoaded()` public
struct Hinge {
  using Events = perdure::Events<Renamed>;
  void apply(const Renamed&) {}
  PERDURE_RECORD("hinge");
  Task<void> onLoaded();
};
auto mistake(System& system) { return system.host<Keeper<Hinge>>("door"); }
#endif

#ifdef PRIVATE_CHECK_SNAPSHOTS  // declare `static constexpr bool checkSnapshots` public
struct Hinge {
  using Events = perdure::Events<Renamed>;
  void apply(const Renamed&) {}
  PERDURE_RECORD("hinge");

 private:
  static constexpr bool checkSnapshots = false;
};
auto mistake(System& system) { return system.host<Keeper<Hinge>>("door"); }
#endif

#ifdef CHECK_SNAPSHOTS_AS_A_FUNCTION  // declare `static constexpr bool checkSnapshots` public
struct Hinge {
  using Events = perdure::Events<Renamed>;
  void apply(const Renamed&) {}
  PERDURE_RECORD("hinge");
  static constexpr bool checkSnapshots() { return false; }
};
auto mistake(System& system) { return system.host<Keeper<Hinge>>("door"); }
#endif

#ifdef PRIVATE_UPGRADES_OF_A_STATE  // make `using Upgrades = perdure::Upgrades<...>` public
struct Hinge final {
  using Events = perdure::Events<Renamed>;
  void apply(const Renamed&) {}
  PERDURE_RECORD("hinge");

 private:
  using Upgrades = perdure::Upgrades<Close>;
};
auto mistake(System& system) { return system.host<Keeper<Hinge>>("door"); }
#endif

#ifdef TAGS_WITHOUT_CONST  // declare `std::vector<std::string> tags() const` public
struct Opened {
  PERDURE_RECORD("opened");
  std::vector<std::string> tags();
};
auto mistake(System& system) { return system.host<Keeper<Ignoring<Opened>>>("door"); }
#endif

#ifdef PRIVATE_TAGS  // declare `std::vector<std::string> tags() const` public
struct Opened final {
  PERDURE_RECORD("opened");

 private:
  std::vector<std::string> tags() const;
};
auto mistake(System& system) { return system.host<Keeper<Ignoring<Opened>>>("door"); }
#endif

#ifdef PRIVATE_UPGRADES_OF_AN_ACTOR  // make `using Upgrades = perdure::Upgrades<...>` public
struct Mistaken : User {
 private:
  using Upgrades = perdure::Upgrades<Close>;
};
auto mistake(System& system) { return system.host<Mistaken>("user"); }
#endif

#ifdef OPTIONS_WITHOUT_CONST  // declare `PersistenceOptions options() const override`
struct Mistaken : User {
  PersistenceOptions options();
};
auto mistake(System& system) { return system.host<Mistaken>("user"); }
#endif

#ifdef ON_REJECTED_BY_REFERENCE  // declare `Task<Result<void>> onRejected(Unconfirmed) override`
struct Mistaken final : User {
  Task<Result<void>> onRejected(const Unconfirmed&);
};
auto mistake(System& system) { return system.host<Mistaken>("user"); }
#endif

#ifdef PROTECTED_ON_HELD  // declare `Task<Result<void>> onHeld(Unconfirmed) override`
struct Mistaken : User {
 protected:
  Task<Result<void>> onHeld(Unconfirmed&);
};
auto mistake(System& system) { return system.host<Mistaken>("user"); }
#endif

#ifdef GENERIC_ON_UNCONFIRMED  // declare `Task<Result<void>> onUnconfirmed(Unconfirmed) override`
struct Mistaken : User {
  Task<Result<void>> onUnconfirmed(auto);
};
auto mistake(System& system) { return system.host<Mistaken>("user"); }
#endif

#ifdef CONST_ON_START  // declare `Task<Result<void>> onStart() override`
struct Mistaken : Actor<Messages<>> {
  Task<Result<void>> onStart() const;
};
auto mistake(System& system) { return system.host<Mistaken>("user"); }
#endif

#ifdef ON_STOP_WITH_A_PARAMETER  // declare `Task<void> onStop() override`
struct Mistaken : User {
  Task<void> onStop(Error);
};
auto mistake(System& system) { return system.host<Mistaken>("user"); }
#endif

#ifdef TWO_EVENTS_WITH_ONE_NAME  // two events have one stored name
struct Copied {
  PERDURE_RECORD("renamed");
};
struct Hinge {
  using Events = perdure::Events<Renamed, Copied>;
  void apply(const Renamed&) {}
  void apply(const Copied&) {}
};
struct Door : PersistentActor<Hinge, Messages<>> {};
auto mistake(System& system) { return system.host<Door>("door"); }
#endif

#ifdef TWO_MESSAGES_WITH_ONE_NAME  // two messages have one stored name
struct Copied {
  PERDURE_RECORD("close");
};
struct Door : Actor<Messages<Close, Copied>> {
  Task<void> handle(Close);
  Task<void> handle(Copied);
};
auto mistake(System& system) { return system.spawn<Door>("door"); }
#endif

#ifdef WRONG_CALLBACK  // the callback takes the task's Result
void mistake(System& system) {
  system.launch(correct(system), [](int) {});
}
#endif

#ifdef DELIVERING_AN_UNKNOWN_MESSAGE  // this actor has no such message
struct Mistaken : User {
  Task<void> mistake() { co_await persist(deliver(self(), Close{})); }
};
#endif

#ifdef DELIVERING_NO_RECORD  // this type needs PERDURE_RECORD
struct Knock {};
struct Mistaken : User {
  Task<void> mistake(ActorRef<Messages<Knock>> door) { co_await persist(deliver(door, Knock{})); }
};
#endif

#ifdef SCHEDULING_AN_UNKNOWN_MESSAGE  // this actor has no such message
struct Mistaken : User {
  Task<void> mistake() { co_await persist(schedule<Close>("key", now())); }
};
#endif

#ifdef TEMPORARY_MESSAGE  // g++ 12 destroys this temporary twice
Task<Result<void>> mistake(ActorRef<User> user) { co_return co_await user.ask(Rename{"Ada"}); }
#endif

#ifdef TEMPORARY_EVENT  // g++ 12 destroys this temporary twice
struct Mistaken : User {
  Task<void> mistake() { co_await persist(Renamed{"Ada"}); }
};
#endif

#ifdef TEMPORARY_DELIVERY  // g++ 12 destroys this temporary twice
struct Mistaken : User {
  Task<void> mistake() { co_await persist(deliver(self(), Rename{"Ada"})); }
};
#endif

#ifdef TEMPORARY_ITEM  // g++ 12 destroys this temporary twice
Task<Result<void>> mistake(Channel<Rename> channel) {
  co_return co_await channel.send(Rename{"A"});
}
#endif

#ifdef TEMPORARY_ITEM_IN_BRACES  // g++ 12 destroys this temporary twice
Task<Result<void>> mistake(Channel<Rename> channel) { co_return co_await channel.send({"A"}); }
#endif

#ifdef TEMPORARY_ITEM_THAT_IS_CONVERTED  // g++ 12 destroys this temporary twice
Task<Result<void>> mistake(Channel<std::optional<Rename>> channel) {
  co_return co_await channel.send(Rename{"Ada"});
}
#endif

#ifdef TEMPORARY_CLOSURE_AS_AN_ITEM  // g++ 12 destroys this closure twice
Task<Result<void>> mistake(Channel<std::function<void()>> channel, std::string name) {
  co_return co_await channel.send([name] {});
}
#endif

#ifdef TEMPORARY_CLOSURE_AS_A_FIELD  // g++ 12 destroys this closure twice
struct Call {
  std::function<void()> work;
};
Task<Result<void>> mistake(ActorRef<Messages<Call>> caller, std::string name) {
  co_return co_await caller.ask<Call>([name] {});
}
#endif

#ifdef TEMPORARY_CLOSURE_WITH_A_TIMEOUT  // g++ 12 destroys this closure twice
Task<Result<void>> mistake(std::string name) {
  co_return co_await timeout(Duration(), [name] { return yield(); });
}
#endif

#ifdef TEMPORARY_CLOSURE  // g++ 12 destroys this closure twice
Task<void> mistake(std::string name) {
  co_await offload([name] { return name.size(); });
}
#endif
