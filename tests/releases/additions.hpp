// What release 0.2 could store and 0.1 could not.
#pragma once

#include "perdure/system/system.hpp"

namespace perdure::test::additions {

void store(System& system, const std::string& tokens);
void check(System& system, const std::string& tokens);

/// With the console, whose tokens are kept in `tokens`.
Options optionsFor(const std::string& journal, const std::string& tokens);

}  // namespace perdure::test::additions
