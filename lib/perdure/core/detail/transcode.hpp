// Rewrites encoded bytes by their description alone, so that the typed decoders stay simple and
// fast: they only ever see their own type's numbers and fields.
#pragma once

#include <string>
#include <string_view>

#include "perdure/core/detail/compatibility.hpp"

namespace perdure::detail {

/// The bytes as `mapping.ours` decodes them: `bytes` themselves if they need no change, and else a
/// view of `buffer`. Invalid, naming the field, if they hold an enumerator or an alternative that
/// this program lacks. Corrupt if they are malformed.
Result<std::string_view> transcode(const Mapping& mapping, std::string_view bytes,
                                   std::string& buffer);

/// The bytes with each set and map in sorted order.
Result<std::string> canonicalForm(const Schema& schema, std::string_view bytes);

/// Whether two encodings hold the same value, whatever the order of their sets and maps.
Result<bool> sameValue(const Schema& schema, std::string_view first, std::string_view second);

}  // namespace perdure::detail
