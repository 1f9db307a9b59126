#pragma once

#include <cstdint>

namespace perdure::admin {

/// What a token allows.
enum class Role : std::uint8_t { Reader, Operator };

}  // namespace perdure::admin
