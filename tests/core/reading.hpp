#pragma once

#include "perdure/core/detail/propagate.hpp"
#include "perdure/core/detail/transcode.hpp"
#include "perdure/core/record.hpp"

namespace perdure::test {

/// What a program with the type `Ours` makes of a value that another has written.
template <class Ours, class Stored>
Result<Ours> readAs(const Stored& value,
                    detail::Purpose purpose = detail::Purpose::EventOrMessage) {
  std::string stored;
  detail::encodeTo(stored, value);
  PERDURE_GET(const detail::Mapping* mapping,
              mappingOf(detail::schemaOf<Stored>(), detail::schemaOf<Ours>(), purpose));
  std::string buffer;
  PERDURE_GET(const std::string_view bytes, transcode(*mapping, stored, buffer));
  Ours ours{};
  PERDURE_DO(detail::decodeInto(bytes, ours));
  return ours;
}

}  // namespace perdure::test
