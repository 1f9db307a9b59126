// Every frozen name, in every call shape. It is compiled and never run; nothing may be taken out.
#include <perdure/perdure.hpp>

namespace shapes {

using namespace perdure;
using namespace std::chrono_literals;
using Done = Task<Result<void>>;

template <class... T>
void use(T&&...) {}

// A user's names, which the library's own must neither hide nor make ambiguous.
struct Persistence {
  int days = 0;
};
template <class T, class A>
T build(A&& part) = delete;
template <class State, class T>
void absorb(State& state, T value);

class Account;
enum class Colour { Red, Green };
struct Line {
  std::string sku;
  PERDURE_RECORD("line", sku);
};
struct Deposit {
  std::int64_t cents = 0;
  PERDURE_RECORD("deposit", cents);
};
struct Everything {
  using Reply = std::vector<Line>;
  Colour colour{};
  Retired gone;
  Duration wait{};
  Timestamp time;
  std::optional<Line> line;
  std::variant<int, std::string> either;
  std::map<std::string, double> prices;
  ActorRef<Account> account;
  ActorRef<Messages<Deposit>> payee;
  DeliveryId delivery;
  Offset offset;
  Transient<int> cache;
  PERDURE_RECORD("everything", colour, gone, wait, time, line, either, prices, account, payee,
                 delivery, offset);
};
struct Nothing {
  PERDURE_RECORD("nothing");
};
struct Opaque {
  explicit Opaque(int) {}
};
template <class T>
struct Get {
  using Reply = T;
};
struct Boxed {
  using Reply = std::unique_ptr<Opaque>;
  std::unique_ptr<int> content;
};
class Named {
 public:
  explicit Named(std::string name) : name_(std::move(name)) {}

 private:
  std::string name_;
};

using Chores = Messages<Deposit, Nothing, Boxed, Named, Get<int>, Get<Opaque>, Get<const char*>,
                        Get<std::string_view>, Get<std::vector<Opaque>>, Get<std::optional<Opaque>>,
                        Get<std::pair<int, int>>, Get<Result<int>>, Get<ActorRef<Account>>>;

class Clerk final : public Actor<Chores> {
 public:
  Clerk(std::string, std::shared_ptr<int>, Entities<Account>);

  Task<void> handle(const Deposit&);
  Done handle(Nothing&&);
  Task<std::unique_ptr<Opaque>> handle(Boxed);
  Task<void> handle(Named, Responder<void> responder) {
    if (!responder.abandoned()) responder.reply({});
    responder.reply(fail("no"));
    waiting_.push_back(std::move(responder));
    waiting_.front() = std::move(waiting_.back());
    co_return;
  }
  template <class T>
  Task<Result<T>> handle(Get<T>);

 private:
  Done onStart() override {
    const ActorRef<Messages<Deposit>> narrow = self();
    const ActorRef<Clerk> wide = sibling(id());
    const Timestamp time = now();
    const std::uint64_t number = random();
    const std::optional<DeliveryId> delivery = deliveryId();
    use(narrow, wide, time, number, toString(*delivery), DeliveryId() < *delivery, system());
    background(sibling("other").send<Nothing>());
    startTimer("a", 1s, Deposit{1});
    startTimer<Deposit>("b", 1s, 1);
    cancelTimer("a");
    co_return co_await Actor::onStart();
  }
  Task<void> onStop() override { return Actor<Protocol>::onStop(); }

  std::vector<Responder<void>> waiting_;
};

struct Noted {
  Line line;
  std::vector<std::string> tags() const { return {line.sku}; }
  PERDURE_RECORD("noted", line);
};
struct Balance {
  using Events = perdure::Events<Deposit, Noted, Nothing>;
  std::int64_t cents = 0;
  Transient<std::vector<int>> index;
  void apply(Deposit);
  void apply(const Noted&);
  void apply(const Nothing&) {}
  void onLoaded();
  PERDURE_RECORD("balance", cents);
};

class Account : public PersistentActor<Balance, Messages<Deposit, Everything>> {
 public:
  PersistenceOptions options() const override {
    return {.snapshotEvery = 1,
            .deleteEventsOnSnapshot = true,
            .redeliverAfter = 1s,
            .maxRedeliverAfter = 2s,
            .warnAfterAttempts = 1,
            .window = 1,
            .maxUnconfirmed = 1};
  }
  Done onUnconfirmed(Unconfirmed delivery) override {
    const std::optional<Deposit> message = delivery.message<Deposit>();
    use(message, delivery.destination().size(), delivery.attempts(), delivery.lastError()->code);
    last_ = delivery;
    co_await persist(abandonDelivery(delivery.id()));
    co_return {};
  }
  Done onRejected(Unconfirmed delivery) override {
    return PersistentActor::onRejected(std::move(delivery));
  }

  Task<std::vector<Line>> handle(Everything);
  Done handle(Deposit deposit) {
    Line line;
    const Noted noted{line};
    co_await persist(deposit);
    co_await persist(Deposit{1}, noted, event<Noted>(line), Nothing{});
    co_await persist<Deposit>(1);
    co_await persist<Noted>(line);
    co_await persist<Nothing>();
    co_await persistAsync(deliver(self(), deposit), deliver<Deposit>(sibling("b"), 1));
    persistAsync(schedule("a", now() + 1h, deposit), schedule<Deposit>("b", now(), 1));
    persistAsync<Deposit>(1);

    Batch batch;
    Record record = unschedule("a");
    Event<Noted> named = event<Noted>(line);
    co_await persist(record, named);
    batch.add(std::move(record));
    batch.add(std::move(named));
    if (!batch.empty()) co_await persist(batch, deposit);
    std::vector<Write> writes;
    writes.push_back(persistAsync(std::move(batch)));
    HeldWrite held = persist(deposit);
    try {
      co_await held;
      for (Write& write : writes) co_await write;
      co_await flush();
    } catch (const WriteFailed& failure) {
      use(failure.error().message, failure.what());
    }
    co_await unconfirmedAtMost(unconfirmedCount() + static_cast<std::size_t>(state().cents));
    const std::vector<std::string> keys{"a", "b"};
    co_await persist(indexAs("i", "key"), indexAs("j", "key", "value"), indexAsEach("k", keys),
                     indexAsEach("l", keys, "value"), unindex("m"), purge());
    PERDURE_CHECK(co_await saveSnapshot());
    co_return co_await deleteEvents(lastEventNumber());
  }

 private:
  Persistence retention_;
  Unconfirmed last_;
  EventStream<Deposit> history_;
};

/// A state that is no record, and cannot be copied.
struct Scratch {
  using Events = perdure::Events<Deposit>;
  std::unique_ptr<int> last;
  void apply(const Deposit&);
};
struct Idler : PersistentActor<Scratch, Messages<>> {};

Task<int> number();
Done chore();

Done useTheRuntime() {
  static_assert(std::is_same_v<Task<int>::Value, int> && std::is_same_v<Task<>, Task<void>>);
  co_await sleep(1ms);
  PERDURE_CHECK(co_await timeout(1s, chore()));
  const std::vector<int> all = co_await whenAll(std::vector<Task<int>>());
  const std::variant<int, Result<void>> any = co_await whenAny(number(), chore());
  const std::size_t size = co_await offload([&] { return all.size() + any.index(); });
  co_await offload([] {});

  TaskGroup group;
  group.spawn(chore());
  PERDURE_CHECK(co_await group.join());

  Channel<std::unique_ptr<int>> channel(size);
  PERDURE_CHECK(co_await channel.send(nullptr));
  PERDURE_CHECK(channel.trySend(nullptr));
  PERDURE_TRY(auto item, co_await channel.receive());
  PERDURE_TRY(item, co_await channel.receive());
  channel.close();

  PERDURE_TRY(Listener listener, co_await listen("127.0.0.1:0"));
  PERDURE_TRY(Socket client, co_await connect(listener.address()));
  PERDURE_TRY(Socket server, co_await listener.accept());
  std::string buffer(8, ' ');
  PERDURE_CHECK(co_await client.write("text"));
  PERDURE_TRY(const std::size_t count, co_await server.read(buffer));
  PERDURE_CHECK(co_await client.writeFrame(buffer));
  PERDURE_TRY(const std::optional<std::string> frame, co_await server.readFrame(count));
  const Result<Everything> decoded = decode<Everything>(*frame + encode(Nothing{}));
  if (decoded) co_return fail(ErrorCode::Invalid, encode(*decoded));
  co_return fail(Error(decoded.error().code, decoded.error().message));
}

Done app(System& system) {
  const Entities<Account> accounts = system.host<Account>("account");
  const ActorRef<Clerk> clerk = system.spawn<Clerk>("clerk", "text", std::make_shared<int>(),
                                                    system.entities<Account>("account"));
  system.spawn<Idler>("idler").stop();
  system.expose(accounts);
  system.expose(clerk);

  ActorRef<Messages<Deposit>> payee;
  payee = accounts["ada"].withTimeout(1s);
  payee = system.remote<Account>("peer/name");
  const Deposit deposit{1};
  Everything everything;
  PERDURE_CHECK(co_await payee.ask(deposit));
  PERDURE_CHECK(co_await payee.ask<Deposit>(1));
  PERDURE_CHECK(co_await payee.send(Deposit{1}));
  PERDURE_CHECK(co_await payee.send<Deposit>());
  PERDURE_CHECK(payee.tell(deposit));
  PERDURE_CHECK(payee.tell<Deposit>(deposit));
  PERDURE_CHECK(clerk.tell<Named>("name"));
  PERDURE_TRY(const ReplyOf<Everything> lines, co_await accounts[payee.id()].ask(everything));
  PERDURE_TRY(const auto box, co_await clerk.ask<Boxed>(std::make_unique<int>()));
  use(lines, box, clerk.ask<Get<Opaque>>(), clerk.ask<Get<const char*>>(),
      clerk.ask<Get<std::string_view>>(), clerk.ask<Get<std::vector<Opaque>>>(),
      clerk.ask<Get<std::optional<Opaque>>>(), clerk.ask<Get<std::pair<int, int>>>(),
      clerk.ask<Get<Result<int>>>(), clerk.ask<Get<ActorRef<Account>>>());
  PERDURE_CHECK(co_await clerk.join());
  PERDURE_TRY(const std::vector<std::string> ids, co_await accounts.ids());
  use(accounts.ids(ids.back()), accounts.ids("a", 1));

  EventStream<Deposit, Noted> stream = system.eventsByTag<Deposit, Noted>("tag", Offset());
  PERDURE_TRY(const auto page, co_await stream.next());
  const Stored<Deposit, Noted>& stored = page.front();
  use(stored.offset == Offset(), stored.time, std::get<Noted>(stored.event));
  stream = system.eventsById<Deposit, Noted>(stored.kind, stored.id, stored.number);
  use(stream.next(1), stream.poll(1), system.eventsById<Deposit>("account", "ada").poll());

  const IndexQuery query = system.index("i").withPrefix("k").withKey("key").from("a").below("z");
  PERDURE_TRY(const std::vector<IndexEntry> entries, co_await query.read());
  const IndexEntry& entry = entries.back();
  use(entry.key, entry.value, query.after(entry).read(IndexQuery::maxLimit));
  RegisteredReader reader = system.tagReader("name", "tag");
  PERDURE_TRY(const Offset offset, co_await reader.open());
  reader = system.actorReader("name", entry.kind, entry.id);
  PERDURE_TRY(const std::vector<ReaderStatus> readers, co_await system.readers());
  const ReaderStatus& status = readers.front();
  use(system.eraseDeleted());
  use(reader.save(offset), reader.drop(), system.dropReader(status.name), status.tag, status.kind,
      status.id, status.saved, status.behind, status.oldestUnread);
  co_await system.stopRequested();
  co_return {};
}

Result<void> useASystem() {
  const Options options{.journal = "j", .listen = "l", .peers = {{"a", "b"}}, .threads = 2};
  const Result<std::unique_ptr<System>> started = System::start(options);
  System& system = **started;
  system.launch(app(system), [kept = std::make_unique<int>()](Result<void>) mutable { use(kept); });
  use(system.blockOn(app(system)), system.shutdown(1s));
  use(ErrorCode::Rejected, ErrorCode::Unavailable, ErrorCode::OutcomeUnknown, ErrorCode::TimedOut,
      ErrorCode::Full, ErrorCode::TooLarge, ErrorCode::Stopped, ErrorCode::Cancelled,
      ErrorCode::NotFound, ErrorCode::Fenced, ErrorCode::Corrupt, ErrorCode::Invalid);

  Simulation simulation(1);
  Simulation::Node& one = simulation.addNode("one", app);
  Simulation::Node& other = simulation.addNode("other", [](System& own) { return app(own); });
  simulation.partition(one, other);
  simulation.advance(1s);
  simulation.heal();
  one.crash();
  one.restart();
  use(simulation.blockOn(app(one.system())));
  return run({}, App(app));
}

}  // namespace shapes
