#include "perdure/admin/detail/stored.hpp"
#include "perdure/system/admin_options.hpp"
#include "perdure/system/detail/inspection/inspection.hpp"

namespace perdure::detail {

Task<Result<Task<Result<void>>>> startAdmin(System&) {
  co_return fail(ErrorCode::Invalid,
                 "Options::admin is set, but this build of Perdure has no console: that needs "
                 "Boost.Beast, nlohmann-json and cctz");
}

}  // namespace perdure::detail
