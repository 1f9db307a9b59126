#pragma once

#include <string>

#include "cli/commands.hpp"
#include "perdure/system/admin_options.hpp"

namespace perdure::cli {

/// The option `name` for the address, and `name`-certificate and the like for the rest.
void addAdminServerOptions(CLI::App& command, const std::string& name, AdminOptions& options);

}  // namespace perdure::cli
