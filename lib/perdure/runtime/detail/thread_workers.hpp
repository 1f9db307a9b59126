#pragma once

#include <functional>
#include <memory>
#include <string>
#include <string_view>
#include <thread>

#include "perdure/runtime/detail/platform.hpp"

namespace perdure::detail {

/// A thread that takes none of the process's signals. Linux keeps 15 bytes of `name`.
std::thread startThread(std::string_view name, std::function<void()> body);

/// Up to `threads` threads, each started when a job finds the others busy.
std::unique_ptr<Workers> makeThreadWorkers(std::string_view name, unsigned threads);

}  // namespace perdure::detail
