// Keeps passwords out of the command's messages, which quote the arguments that they are about.
#pragma once

#include <string>
#include <vector>

namespace perdure::cli {

/// `arguments`, with a placeholder for each that resembles a connection string or continues one
/// that the shell has split.
std::vector<std::string> withoutSecrets(std::vector<std::string> arguments);

/// `message`, with that placeholder wherever it quotes such an argument.
std::string withoutSecrets(std::string message, const std::vector<std::string>& arguments);

}  // namespace perdure::cli
