// Which build made a snapshot, so that each build checks a snapshot only once.
//
// A stamped payload is the byte 1, the stamp as a u64, and the state. The byte would be the tag of
// a field number 0, so no state begins with it, and a payload without a stamp is just the state.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#pragma GCC visibility push(default)

namespace perdure::detail {

/// A hash of the program's code, with its shared libraries, and of `stateName`. Never 0.
std::uint64_t stampOfBuild(std::string_view stateName);

/// The start of a payload, to which the state is appended.
std::string beginSnapshot(std::uint64_t stamp);

/// Removes the stamp from the front of `payload`. 0 if it has none.
std::uint64_t takeStamp(std::string_view& payload);

}  // namespace perdure::detail

#pragma GCC visibility pop
