#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "perdure/core/detail/logger.hpp"
#include "perdure/remote/detail/connection.hpp"
#include "perdure/remote/network_options.hpp"
#include "perdure/runtime/listener.hpp"
#include "perdure/runtime/task_group.hpp"
#include "perdure/transport/detail/trusted_users.hpp"

namespace perdure::detail {

struct MeshOptions {
  /// May be empty.
  std::string name{};
  /// What a node without a name is known by. If it makes deliveries, this must outlast a restart,
  /// or peers cannot tell that its earlier connection is dead.
  std::uint64_t identity = 0;
  /// Empty if the node only dials out.
  std::string listen{};
  std::map<std::string, std::string> peers{};
  std::vector<Feature> features{};
  NetworkOptions network{};
};

/// Keeps one connection to each peer that has an address or that dials in. Confined to a scheduler.
///
/// At any moment a node has at most one connection to a peer on which it has greeted. So both ends
/// use their connections in the same order, and nothing on an older one follows a newer one.
class Mesh {
 public:
  /// The outcome of a handshake.
  struct Agreement {
    /// What this node calls the other.
    std::string peer;
    Hello theirs;
    /// Those in use.
    std::vector<std::string> features;
  };

  class Observer {
   public:
    /// The previous conversation with this peer has ended.
    virtual std::unique_ptr<Conversation> connected(const Agreement& agreement,
                                                    Connection& connection) = 0;
    /// An attempt to connect has failed.
    virtual void unreachable(const std::string& peer, const Error& why) = 0;

   protected:
    ~Observer() = default;
  };

  Mesh(MeshOptions options, Observer& observer, Logger& logger);
  Mesh(const Mesh&) = delete;
  Mesh& operator=(const Mesh&) = delete;
  /// Drops the connections where they stand, without ending their conversations.
  ~Mesh();

  /// Checks the options, listens and starts to dial.
  Task<Result<void>> start();
  /// Ends every conversation now, and makes no new one.
  void stop();

  const std::string& name() const { return options_.name; }
  /// Where it listens, with the port that it got; or empty.
  const std::string& address() const { return address_; }

  /// After `checkPeer`. An empty address stops the dialling. A change drops the connection.
  void setAddress(const std::string& name, const std::string& address);
  /// Cuts the back-off short. If this succeeds, the observer will hear how the attempt went.
  Result<void> hurry(std::string_view name);

 private:
  class Peer;

  Hello greeting(const std::string& to);
  Peer& peerNamed(const std::string& name);
  void forgetIfIdle(Peer& peer);

  Task<Result<void>> acceptLoop(Listener listener);
  Task<Result<void>> serve(Socket socket);
  static Task<Result<Hello>> hearCaller(Connection& connection);
  Result<Agreement> judgeCaller(Connection& connection, const Hello& theirs);
  bool isCrossed(const Agreement& agreement) const;

  Task<Result<void>> dial(Peer& peer);
  Task<Result<Agreement>> call(Peer& peer, std::unique_ptr<Connection>& connection);

  Task<void> converse(Connection& connection, const Agreement& agreement);
  Error explained(Error error) const;

  MeshOptions options_;
  Observer& observer_;
  Logger& logger_;
  Scheduler& scheduler_ = Scheduler::here();
  std::string self_;
  std::string address_;
  std::uint64_t life_;
  std::uint64_t greetings_ = 0;
  std::size_t callers_ = 0;
  bool stopped_ = false;
  std::unique_ptr<StreamFactory> streams_;
  /// Nothing if certificates decide, or if everyone is trusted.
  std::optional<TrustedUsers> users_;
  std::map<std::string, std::unique_ptr<Peer>, std::less<>> peers_;
  TaskGroup tasks_;  // last, so that it goes first
};

/// `address` may be empty.
Result<void> checkPeer(const std::string& name, const std::string& address);

/// Invalid if `address` is a numeric one beyond loopback and the options do not allow that.
Result<void> checkMayListen(const std::string& address, const NetworkOptions& options);

}  // namespace perdure::detail
