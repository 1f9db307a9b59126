// Idempotency keys. They are known outside Perdure, so how they are made must never change.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "perdure/workflow/detail/messages.hpp"

namespace perdure::workflow_detail {

Result<Digest> rootOf(std::string_view kind, std::string_view id, std::uint64_t generation,
                      const AnyValue& input);
Digest keyOf(const Digest& root, std::string_view branch, std::string_view name,
             std::uint64_t occurrence);
/// 32 hexadecimal digits.
std::string toText(const Digest& key);

}  // namespace perdure::workflow_detail
