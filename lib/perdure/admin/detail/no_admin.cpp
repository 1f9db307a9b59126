#include "perdure/system/admin_options.hpp"

namespace perdure::detail {

Task<Result<Task<Result<void>>>> startAdmin(System&) {
  co_return fail(ErrorCode::Invalid,
                 "Options::admin is set, but this build of Perdure has no console: that needs "
                 "Boost.Beast, nlohmann-json and cctz");
}

}  // namespace perdure::detail
