// Any bytes, decoded as a record that has every kind of field.
#include "core/samples.hpp"
#include "perdure/core/detail/inspect.hpp"
#include "perdure/core/detail/invariant.hpp"

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  using namespace perdure;
  using detail::invariant;
  const std::string_view bytes(reinterpret_cast<const char*>(data), size);

  const auto decoded = decode<test::Everything>(bytes);
  if (!decoded) {
    invariant(decoded.error().code == ErrorCode::Corrupt, "bad bytes are Corrupt");
    return 0;
  }
  detail::ValueVisitor nobody;
  invariant(inspect(detail::schemaOf<test::Everything>(), bytes, nobody).has_value(),
            "what can be decoded can be inspected");
  // Only sizes are compared: a NaN is unequal to itself, and an unordered set may change order.
  const auto again = encode(*decoded);
  const auto second = decode<test::Everything>(again);
  invariant(second && encode(*second).size() == again.size(), "what was decoded can be stored");
  return 0;
}
