// A run's history, read from the journal without its actor or its code.
#pragma once

#include <memory>
#include <string>

#include "perdure/journal/detail/journal.hpp"
#include "perdure/workflow/detail/history.hpp"

namespace perdure::detail {

/// NotFound unless the run has started.
Task<Result<std::shared_ptr<const workflow::History>>> readHistory(Journal& journal,
                                                                   std::string kind,
                                                                   std::string id);

}  // namespace perdure::detail
