// TCP between simulated machines.
//
// Bytes arrive late and in pieces, but in order and unchanged. A sender waits when the receiver's
// buffer is full. What cannot get through is sent again until it does or TCP gives up, so a lost
// packet is a delay, and a lasting loss is silence.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "perdure/runtime/detail/driver.hpp"
#include "perdure/testkit/detail/sim_clock.hpp"

namespace perdure::detail {

/// A machine's place in the network. Machine 0 has the address 10.0.0.1.
enum class MachineId : std::uint16_t {};

class SimNetwork {
 public:
  struct Conditions {
    /// The longest one-way delay.
    Duration latency;
    /// One packet in this many is lost and sent again; 0 for none.
    unsigned lossOneIn = 0;
  };

  explicit SimNetwork(SimClock& clock);
  SimNetwork(const SimNetwork&) = delete;
  SimNetwork& operator=(const SimNetwork&) = delete;

  /// Others reach it by `name`, which outlives the clock. It reaches itself as "localhost" too.
  MachineId addMachine(std::string_view name);
  /// Its `poll` and `wait` do nothing, since the clock drives everything.
  std::unique_ptr<Driver> makeDriver(MachineId machine);

  /// Nothing passes between the two, either way.
  void partition(MachineId one, MachineId other);
  void heal();
  /// Ends the machine's connections and listeners. If `silently`, as in a power cut, the machine
  /// says nothing until `powerOn`; otherwise its peers see a reset.
  void crash(MachineId machine, bool silently);
  void powerOn(MachineId machine);
  /// These two hit one open connection, if there is any. After the second nothing passes through
  /// it ever again, and neither end is told.
  void resetAConnection();
  void blackHoleAConnection();

  Conditions conditions;
  /// How much may be on its way to one end of a new connection, or unread there.
  std::size_t bufferSize;

 private:
  class Connection;
  class Stream;
  class Acceptor;
  class MachineDriver;
  struct Machine {
    std::string_view name;
    bool powered = true;
    std::uint16_t lastPort = 0;
  };

  Machine& machine(MachineId id) { return machines_[static_cast<std::size_t>(id)]; }
  static Endpoint addressOf(MachineId machine);
  std::optional<MachineId> route(MachineId from, const Endpoint& to) const;
  bool passes(MachineId from, MachineId to);
  std::uint16_t freePort(MachineId machine);
  Acceptor* acceptorAt(MachineId machine, std::uint16_t port, std::string_view path = {}) const;
  Connection* anyConnection();

  SimClock& clock_;
  std::vector<Machine> machines_;
  std::set<std::pair<MachineId, MachineId>> cuts_;
  List<Connection> connections_;
  List<Acceptor> acceptors_;
};

}  // namespace perdure::detail
