#ifdef PERDURE_CATCH2_V3
#include <catch2/catch_session.hpp>
#else
#define CATCH_CONFIG_RUNNER
#include <catch2/catch.hpp>
#endif

#include "perdure/core/detail/invariant.hpp"

int main(int argc, char** argv) {
  perdure::detail::auditsEnabled = true;
  return Catch::Session().run(argc, argv);
}
