#include "perdure/projection/postgres.hpp"

#include <fmt/chrono.h>
#include <fmt/format.h>

namespace perdure::projection {

Parameter::Parameter(double number) : text_(fmt::format("{}", number)) {}

Parameter::Parameter(Timestamp time) {
  const auto second = std::chrono::floor<std::chrono::seconds>(time);
  text_ = fmt::format("{:%F %T}.{:06}Z", fmt::gmtime(second.time_since_epoch().count()),
                      (time - second).count());
}

}  // namespace perdure::projection
