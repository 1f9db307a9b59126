// A broker's snapshot as version 0.1 stored it. The events before it are usually deleted, so it has
// to be read. Never change these types.
#pragma once

#include <stdexcept>
#include <utility>

#include "perdure/queue/detail/backlog.hpp"

namespace perdure::queue::detail {

struct OldBacklogImage {
  std::uint64_t nextId = 1;
  std::uint64_t deaths = 0;
  History history{};
  std::map<std::uint64_t, ProducerState> producers{};
  std::vector<std::string> queues{};
  std::vector<std::byte> jobs{};
  std::vector<std::byte> careers{};
  PERDURE_RECORD("perdure.queue.backlogImage", nextId, deaths, history, producers, queues, jobs,
                 careers);
};

struct OldBacklog {
  OldBacklogImage image;
};

}  // namespace perdure::queue::detail

template <>
struct perdure::Codec<perdure::queue::detail::OldBacklog> {
  using OldBacklog = queue::detail::OldBacklog;
  using Stored = queue::detail::OldBacklogImage;
  static constexpr std::string_view name = "perdure.queue.backlog";
  static Stored toStored(const OldBacklog& backlog) { return backlog.image; }
  static Result<OldBacklog> fromStored(Stored image) { return OldBacklog{std::move(image)}; }
};

namespace perdure::queue::detail {

struct OldBrokerState {
  OldBacklog backlog;
  PERDURE_RECORD("perdure.queue.state", backlog);
};

/// Its times are on the wall clock, with which the broker's own clock therefore begins.
inline Backlog backlogOf(OldBrokerState state) {
  auto& old = state.backlog.image;
  auto backlog =
      Backlog::fromImage({old.nextId, old.deaths, std::move(old.history), std::move(old.producers),
                          std::move(old.queues), std::move(old.jobs), std::move(old.careers)});
  if (!backlog) throw std::runtime_error(backlog.error().message);
  return std::move(*backlog);
}

}  // namespace perdure::queue::detail
