#include "perdure/persistence/detail/state_decoder.hpp"

#include <fmt/format.h>

#include <algorithm>

namespace perdure::detail {

Result<Reading> chooseReading(const StateType& type, const Schema& stored, Purpose purpose) {
  ReadingChoice choice(stored, purpose);
  for (const Reader& reader : type.readers) {
    if (reader.ofSnapshot == (purpose == Purpose::Snapshot)) choice.consider(*reader.type);
  }
  return choice.best();
}

Result<StateDecoder> decoderOf(const StateType& type, const Schema& stored, Purpose purpose,
                               const Result<Reading>& reading) {
  const bool ofSnapshot = purpose == Purpose::Snapshot;
  if (reading) {
    const auto reader = std::ranges::find_if(type.readers, [&](const Reader& each) {
      return each.type == reading->type && each.ofSnapshot == ofSnapshot;
    });
    return StateDecoder{&*reader, reading->mapping};
  }
  const Error& error = reading.error();
  const std::string subject =
      fmt::format("its type {} (version {:016x})", stored.name(), stored.fingerprint());
  if (error.code != ErrorCode::NotFound) {
    return fail(error.code, fmt::format("{} cannot be read: {}", subject, error.message));
  }
  return fail(ErrorCode::Invalid,
              fmt::format("{} is not {} in State::Upgrades", subject,
                          ofSnapshot ? "the state's, nor is it" : "in State::Events, nor"));
}

}  // namespace perdure::detail
