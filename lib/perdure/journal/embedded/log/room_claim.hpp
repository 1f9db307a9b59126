// Makes sure that the store has room for what the log acknowledges.
//
// An acknowledged write can no longer be refused, so room is claimed for it beforehand, on the disk
// and under the size limit. Claiming enough for the heaviest load would cost a tiny store 70 MiB,
// so the claim grows with the commits that have been seen. A batch that exceeds it goes direct.
#pragma once

#include <algorithm>
#include <cstdint>

#include "perdure/journal/embedded/key_value.hpp"

namespace perdure::detail::wal {

class RoomClaim {
 public:
  /// The log never holds more than `mostLogged` bytes that the store lacks.
  RoomClaim(KeyValueStore& store, std::uint64_t sizeLimit, std::uint64_t mostLogged)
      : store_(store), sizeLimit_(sizeLimit), mostLogged_(mostLogged) {}

  /// After a commit of about `committed` bytes. Gives how many bytes the log may hold from now on.
  std::uint64_t renew(std::uint64_t committed, std::uint64_t usedBytes) {
    wanted_ = std::min(std::max({wanted_, leastWanted, headroom * committed}), mostLogged_);
    const std::uint64_t belowLimit = sizeLimit_ - std::min(sizeLimit_, usedBytes);
    const std::uint64_t room = std::min(wanted_, belowLimit / storedPerLogged);
    if (room == 0 || store_.claimRoom(storedPerLogged * room + forChangedPages)) return room;
    return wanted_ = 0;
  }

 private:
  static constexpr std::uint64_t leastWanted = std::uint64_t{256} << 10;
  /// Lets each window be several times the last, so a load soon gets full ones (`persist-many`).
  static constexpr std::uint64_t headroom = 16;
  /// Allows for pages that are partly filled, and for the entries of tags and indexes.
  static constexpr std::uint64_t storedPerLogged = 2;
  /// A commit also copies the pages that it changes.
  static constexpr std::uint64_t forChangedPages = std::uint64_t{512} << 10;

  KeyValueStore& store_;
  std::uint64_t sizeLimit_;
  std::uint64_t mostLogged_;
  std::uint64_t wanted_ = 0;
};

}  // namespace perdure::detail::wal
