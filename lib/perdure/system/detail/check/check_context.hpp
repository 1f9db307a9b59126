#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <tuple>
#include <unordered_map>
#include <vector>

#include "perdure/persistence/detail/enumerator_pins.hpp"
#include "perdure/persistence/detail/state_decoder.hpp"
#include "perdure/system/check.hpp"

namespace perdure::detail {

class Router;

/// What one call of `checkStore` keeps from actor to actor. It grows with the number of types, and
/// not with the store.
class CheckContext {
 public:
  struct AddedCheck {
    std::string kind;
    const StateType* type;
    StateCheck check;
  };

  CheckContext(const Router& itsRouter, const CheckOptions& options)
      : router(itsRouter), options_(options) {}

  void addType(const Schema& type) { types_.emplace(type.fingerprint(), &type); }
  /// Corrupt if the store has no such description.
  Result<const Schema*> typeOf(std::uint64_t fingerprint) const;
  /// The one that a recovery would choose.
  const Result<StateDecoder>& decoderFor(const StateType& type, const Schema& stored,
                                         Purpose purpose);

  void add(StoreProblem problem);
  void showProgress() const;

  const Router& router;
  std::vector<AddedCheck> addedChecks;
  /// By kind and type.
  std::map<std::pair<std::string, const ValueType*>, MessageCheck> messageChecks;
  EnumeratorPins::Stored pins;
  CheckReport report;

 private:
  const CheckOptions& options_;
  std::unordered_map<std::uint64_t, const Schema*> types_;
  std::map<std::tuple<const StateType*, const Schema*, Purpose>, Result<StateDecoder>> decoders_;
  std::map<std::tuple<std::string, StoreProblem::Part, std::string, std::string>, unsigned> listed_;
};

}  // namespace perdure::detail
