// A file as a disk treats it: what is not synced may be lost, in any order, sector by sector.
#pragma once

#include <cstdint>
#include <set>
#include <string>
#include <string_view>

#include "perdure/runtime/detail/random.hpp"

namespace perdure::detail {

class SimFile {
 public:
  static constexpr std::size_t sectorSize = 512;

  /// What a process sees, synced or not.
  std::string_view contents() const { return cached_; }
  /// Whole sectors.
  void write(std::uint64_t offset, std::string_view sectors);
  /// Emptying a file is atomic, and durable at once.
  void clear() { *this = {}; }
  void sync();

  /// Undoes all that is not synced.
  void revert();
  /// Each sector that is not synced is then old, new, partly new or ruined, and the file has its
  /// old size, its new one, or one between.
  void cutPower(Random& random);
  /// The same, but it is certain that not all the new bytes are there. Zeros do not count.
  void tear(Random& random);

  /// Damage, in a byte that is synced.
  void flipBit(std::uint64_t offset, unsigned bit);

 private:
  void ruin(std::uint64_t sector, Random& random);

  std::string cached_;
  std::string synced_;
  std::set<std::uint64_t> dirty_;
};

}  // namespace perdure::detail
