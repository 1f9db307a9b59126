// Dialling, accepting and the handshake: which connection a node uses for each peer.
//
// A receiver forgets a delivery's receipt when the release arrives. If a transmission could still
// come in afterwards over an older connection, it would look new and be handled twice. Using the
// newest connection is therefore not enough: both ends must agree on which one is the newest, even
// when both dial at once, or when a greeting is delayed.
//
// So at any moment a node has at most one connection to a peer on which it has greeted, and it
// closes that one, with whatever is unread, before it takes another into use. Both ends then use
// their connections in the same order. Two dials that cross are settled by the nodes' names, and a
// greeting that was overtaken is known by its serial. docs/wire-protocol.md has the table.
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
  /// What a node without a name is known by. If the node makes deliveries, this must outlast a
  /// restart, or peers cannot tell that its earlier connection is dead.
  std::uint64_t identity = 0;
  /// Empty if the node only dials out.
  std::string listen{};
  std::map<std::string, std::string> peers{};
  std::vector<Feature> features{};
  NetworkOptions network{};
};

/// Keeps one connection to each peer that has an address or that dials in. Confined to a scheduler.
class Mesh {
 public:
  /// The outcome of a handshake.
  struct Agreement {
    /// What this node calls the other.
    std::string peer;
    Hello theirs;
    /// The features that both ends have.
    std::vector<std::string> features;
  };

  class Observer {
   public:
    /// The handler of the previous connection to this peer has been told that it `ended`.
    virtual std::unique_ptr<ConnectionHandler> connected(const Agreement& agreement,
                                                         Connection& connection) = 0;
    /// An attempt to connect has failed.
    virtual void unreachable(const std::string& peer, const Error& why) = 0;

   protected:
    ~Observer() = default;
  };

  Mesh(MeshOptions options, Observer& observer, Logger& logger);
  Mesh(const Mesh&) = delete;
  Mesh& operator=(const Mesh&) = delete;
  /// Drops the connections where they stand, without telling their handlers.
  ~Mesh();

  /// Checks the options, listens and starts to dial.
  Task<Result<void>> start();
  /// Closes every connection now, and makes no new one.
  void stop();

  const std::string& name() const { return options_.name; }
  /// Where it listens, with the port that it got; or empty.
  const std::string& address() const { return address_; }

  /// After `checkPeer`. An empty address stops the dialling. A change drops the connection.
  void setAddress(const std::string& name, const std::string& address);
  /// Cuts the back-off short. If this succeeds, the observer will hear how the attempt went.
  Result<void> hurry(std::string_view name);

  struct PeerStatus {
    std::string name;
    std::string address;
    bool connected = false;
    /// Why the last attempt to connect failed, if none has succeeded since.
    std::string failure;
  };
  /// By name.
  std::vector<PeerStatus> peers() const;

 private:
  class Peer;

  Hello greeting(const std::string& to);
  Peer& peerNamed(const std::string& name);
  void forgetIfIdle(Peer& peer);

  Task<Result<void>> acceptLoop(Listener listener);
  Task<Result<void>> serveCaller(Socket socket);
  static Task<Result<Hello>> readCallersHello(Connection& connection);
  Result<Agreement> checkCaller(Connection& connection, const Hello& theirs);
  /// Whether a caller's connection must give way to another with the same peer.
  bool isCrossed(const Agreement& agreement) const;

  Task<Result<void>> dial(Peer& peer);
  Task<Result<Agreement>> handshakeAsDialler(Peer& peer, std::unique_ptr<Connection>& connection);

  Task<void> runConnection(Connection& connection, const Agreement& agreement);
  Error explainTimeout(Error error) const;

  MeshOptions options_;
  Observer& observer_;
  Logger& logger_;
  Scheduler& scheduler_ = Scheduler::here();
  std::string self_;
  std::string address_;
  /// For the `life` and the `serial` of each Hello.
  std::uint64_t life_;
  std::uint64_t greetings_ = 0;
  std::size_t callers_ = 0;
  bool stopped_ = false;
  std::unique_ptr<StreamFactory> streams_;
  /// Nothing if certificates decide, or if everyone is trusted.
  std::optional<TrustedUsers> users_;
  std::map<std::string, std::unique_ptr<Peer>, std::less<>> peers_;
  TaskGroup tasks_;  // last, so that its tasks are destroyed before what they use
};

/// `address` may be empty.
Result<void> checkPeer(const std::string& name, const std::string& address);

/// Invalid if `address` is a numeric one beyond loopback and the options do not allow that.
Result<void> checkMayListen(const std::string& address, const NetworkOptions& options);

}  // namespace perdure::detail
