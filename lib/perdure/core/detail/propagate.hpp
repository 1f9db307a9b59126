// PERDURE_TRY and PERDURE_CHECK for the library's functions that are not coroutines.
#pragma once

#include "perdure/core/result.hpp"

// NOLINTBEGIN(bugprone-macro-parentheses): `target` may be a declaration
#define PERDURE_GET_AS(tmp, target, ...)                    \
  auto tmp = (__VA_ARGS__);                                 \
  if (!tmp) return ::perdure::fail(std::move(tmp).error()); \
  target = std::move(*tmp)
// NOLINTEND(bugprone-macro-parentheses)

#define PERDURE_GET(target, ...) \
  PERDURE_GET_AS(PERDURE_CAT(perdureGot, __COUNTER__), target, __VA_ARGS__)

#define PERDURE_DO(...)                                                       \
  do {                                                                        \
    auto perdureDone = (__VA_ARGS__);                                         \
    if (!perdureDone) return ::perdure::fail(std::move(perdureDone).error()); \
  } while (false)
