#pragma once

#include <functional>
#include <memory>
#include <string_view>

#include "perdure/runtime/detail/platform.hpp"
#include "perdure/runtime/io_backend.hpp"

namespace perdure::detail {

/// The real machine. `warn` hears, once and on any thread, why `Automatic` fell back to epoll.
std::unique_ptr<Platform> makeNativePlatform(IoBackend backend,
                                             std::function<void(std::string_view)> warn);

}  // namespace perdure::detail
