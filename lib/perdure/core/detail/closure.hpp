// Tells the type of a lambda from other classes, which no standard trait does.
#pragma once

#include <cstddef>
#include <string_view>
#include <type_traits>

#pragma GCC visibility push(default)

namespace perdure::detail {

/// Reads the compiler's spelling of `T`, so `T` may be incomplete, as a closure is in its own body.
template <class T>
consteval bool readsAsLambda() {
  const std::string_view signature = __PRETTY_FUNCTION__;
#if defined(__clang__)
  // "... [T = (lambda at file:1:2)]"
  return signature.ends_with(")]") && signature.find("(lambda at ") != std::string_view::npos;
#else
  // "... [with T = f()::<lambda(parameters)>]"
  if (!signature.ends_with(")>]")) return false;
  std::size_t at = signature.size() - 3;
  for (int open = 1; open > 0 && at > 0;) {
    --at;
    if (signature[at] == ')') ++open;
    if (signature[at] == '(') --open;
  }
  return signature.substr(0, at).ends_with("<lambda");
#endif
}

template <class T>
inline constexpr bool spelledAsLambda = readsAsLambda<T>();

template <class T>
concept Closure = std::is_class_v<T> && spelledAsLambda<std::remove_cv_t<T>>;

}  // namespace perdure::detail

#pragma GCC visibility pop
