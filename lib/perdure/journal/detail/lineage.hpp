// Which history a store holds.
//
// A store's id survives backups and exports, so two stores with one id may have gone separate ways.
// Each restore, import or copy therefore begins a new generation.
#pragma once

#include <cstdint>
#include <string>

namespace perdure::detail {

struct Generation {
  /// 0 for a store that was never restored. It only rises along one store's history.
  std::uint64_t number = 0;
  /// Drawn at random, since two restores of one backup have the same number. 0 in generation 0.
  std::uint64_t nonce = 0;
  bool operator==(const Generation&) const = default;
};

}  // namespace perdure::detail
