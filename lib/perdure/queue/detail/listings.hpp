// What a Backlog shows to those who ask.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "perdure/queue/detail/backlog.hpp"

namespace perdure::queue::detail {

/// The first of `index`, from `from` on, that fit into one reply.
Ids firstToFit(const Backlog& backlog, const Index& index, std::size_t limit, IndexEntry from);
/// Without their contents.
std::vector<DeadLetter> deadLettersOf(const Backlog& backlog, const ListDead& page);
/// `waiting` has the number of receivers at each queue.
Stats statsOf(const Backlog& backlog, const std::map<std::string, std::uint64_t>& waiting);

}  // namespace perdure::queue::detail
