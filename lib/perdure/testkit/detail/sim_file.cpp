#include "perdure/testkit/detail/sim_file.hpp"

#include <algorithm>
#include <vector>

#include "perdure/core/detail/invariant.hpp"

namespace perdure::detail {

void SimFile::write(std::uint64_t offset, std::string_view sectors) {
  invariant(offset % sectorSize == 0 && sectors.size() % sectorSize == 0,
            "direct I/O writes whole sectors");
  cached_.resize(std::max<std::size_t>(cached_.size(), offset + sectors.size()));
  cached_.replace(offset, sectors.size(), sectors);
  for (std::uint64_t at = offset; at < offset + sectors.size(); at += sectorSize) dirty_.insert(at);
}

void SimFile::sync() {
  synced_.resize(cached_.size());
  for (const std::uint64_t at : dirty_) synced_.replace(at, sectorSize, cached_, at, sectorSize);
  dirty_.clear();
}

void SimFile::revert() {
  cached_.resize(synced_.size());
  for (const std::uint64_t at : dirty_) {
    if (at < synced_.size()) cached_.replace(at, sectorSize, synced_, at, sectorSize);
  }
  dirty_.clear();
}

void SimFile::cutPower(Random& random) {
  if (dirty_.empty()) return;
  // Some cuts spare nearly every sector, and some nearly none.
  const std::uint64_t spared = random.below(9);
  const std::size_t added = (cached_.size() - synced_.size()) / sectorSize;
  synced_.resize(random.below(2) == 0 ? cached_.size()
                                      : synced_.size() + random.below(added + 1) * sectorSize);
  for (const std::uint64_t at : dirty_) {
    if (at >= synced_.size()) break;
    if (random.below(8) < spared) {
      synced_.replace(at, sectorSize, cached_, at, sectorSize);
    } else if (const std::uint64_t how = random.below(8); how == 0) {
      const std::size_t part = random.below(sectorSize);
      synced_.replace(at, part, cached_, at, part);
    } else if (how == 1) {
      ruin(at, random);
    }
  }
  revert();
}

void SimFile::tear(Random& random) {
  std::vector<std::pair<std::uint64_t, char>> written;
  for (const std::uint64_t at : dirty_) {
    const std::size_t byte = contents().substr(at, sectorSize).find_first_not_of('\0');
    if (byte != std::string_view::npos) written.emplace_back(at + byte, cached_[at + byte]);
  }
  cutPower(random);
  if (written.empty()) return;
  const auto [at, byte] = written[random.below(written.size())];
  if (at < synced_.size() && synced_[at] == byte) flipBit(at, 0);
}

void SimFile::ruin(std::uint64_t sector, Random& random) {
  for (std::size_t i = 0; i < sectorSize; ++i)
    synced_[sector + i] = static_cast<char>(random.next());
}

void SimFile::flipBit(std::uint64_t offset, unsigned bit) {
  cached_.at(offset) = synced_.at(offset) = static_cast<char>(synced_.at(offset) ^ (1 << bit));
}

}  // namespace perdure::detail
