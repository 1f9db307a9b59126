// Which of a State's types reads a stored event or snapshot.
#pragma once

#include "perdure/actor/detail/reading.hpp"
#include "perdure/persistence/detail/state_type.hpp"

namespace perdure::detail {

struct StateDecoder {
  const Reader* reader;
  const Mapping* mapping;
};

/// As `ReadingChoice::best`, among the State's present types and its upgrades.
Result<Reading> chooseReading(const StateType& type, const Schema& stored, Purpose purpose);

/// The decoder for what `chooseReading` gave, or its error in words that name the stored type.
Result<StateDecoder> decoderOf(const StateType& type, const Schema& stored, Purpose purpose,
                               const Result<Reading>& reading);

}  // namespace perdure::detail
