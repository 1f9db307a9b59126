#pragma once

#include <array>
#include <cstdint>

#include "perdure/queue/detail/beanstalk/buffer_budget.hpp"
#include "perdure/queue/detail/beanstalk/parser.hpp"
#include "perdure/queue/detail/beanstalk/tubes.hpp"
#include "perdure/queue/detail/engine.hpp"

namespace perdure::queue::detail::beanstalk {

/// What all connections share. The counts begin when the broker starts.
struct ServerState {
  ServerState(Engine& itsEngine, std::uint64_t itsId)
      : engine(itsEngine),
        tubes(engine.backlog()),
        buffers(engine.options().beanstalk.bufferBytes),
        id(itsId),
        started(engine.now()),
        firstEvent(engine.backlog().history().lastEvent),
        firstId(engine.backlog().nextId()) {}

  Engine& engine;
  Tubes tubes;
  BufferBudget buffers;
  /// Notified when a tube is paused.
  Notifier pauses;
  std::uint64_t id;
  Timestamp started;
  std::uint64_t firstEvent;
  std::uint64_t firstId;
  std::array<std::uint64_t, verbCount> commands{};
  std::uint64_t connections = 0;
  std::uint64_t totalConnections = 0;
  std::uint64_t producers = 0;
  std::uint64_t workers = 0;
  std::uint64_t waiting = 0;
};

}  // namespace perdure::queue::detail::beanstalk
