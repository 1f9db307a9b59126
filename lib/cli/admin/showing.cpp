// The subcommands of `perdure admin` that print one thing.
#include <fmt/format.h>

#include "cli/admin/columns.hpp"
#include "cli/admin/commands.hpp"
#include "perdure/core/detail/propagate.hpp"

namespace perdure::cli {
namespace {

void printBelow(const Json& rows, std::span<const Column> columns) {
  if (!rows.empty()) fmt::print("\n");
  printTable(rows, columns);
}

void printOverview(const Json& overview) {
  printFields(overview, columns::overview);
  Json nodes = overview.at("cluster").at("nodes");
  Json peers = Json::array();
  for (Json& node : nodes) {
    if (overview["cluster"].at("partitionCount") != 0) {
      node["partitionCount"] = node.at("partitions").size();
    }
    for (const Json& peer : node.at("peers")) peers.emplace_back(peer)["node"] = node.at("name");
  }
  printBelow(nodes, columns::nodes);
  printBelow(peers, columns::peers);
  for (const Json& finding : overview.at("findings")) {
    fmt::print("\n{}: {}\n  {}\n", cellOf(finding, {{}, "/health"}),
               cellOf(finding, {{}, "/problem"}), cellOf(finding, {{}, "/advice"}));
  }
}

void printRun(const Json& run) {
  printFields(run, columns::run);
  printBelow(run.at("steps"), columns::steps);
}

void printActor(const Json& actor) {
  printFields(actor, columns::actor);
  printBelow(actor.at("deliveries"), columns::deliveries);
  printBelow(actor.at("timers"), columns::timers);
}

void printDelivery(const Json& trace) { printFields(trace, columns::delivery); }

void addDetail(const AdminCommands& commands, const std::string& name, const std::string& view,
               admin::Subject subject, void (*print)(const Json&), const std::string& description) {
  auto words = std::make_shared<std::vector<std::string>>();
  auto& command = commands.addView(
      name, description,
      [=](const AdminClient& client, const AdminArguments& arguments) -> Result<void> {
        PERDURE_GET(const admin::Item item, itemNamed(subject, *words));
        PERDURE_GET(
            const Json found,
            client.get(view, {{"kind", item.kind}, {"id", item.id}, {"delivery", item.part}}));
        (arguments.wantsJson() ? printJson : print)(found);
        return {};
      });
  if (subject == admin::Subject::Store) return;
  command.add_option("name", *words, std::string(wordsFor(subject)))->required();
}

}  // namespace

void addAdminDetails(const AdminCommands& commands) {
  using enum admin::Subject;
  addDetail(commands, "status", "overview", Store, printOverview,
            "Health, rates, memory, the store, nodes and peers");
  addDetail(commands, "run", "run", Run, printRun,
            "One run: its input, its latest steps, and what it waits for");
  addDetail(commands, "actor", "actor", Actor, printActor,
            "One actor: its state, deliveries and timers");
  addDetail(commands, "delivery", "delivery", Delivery, printDelivery,
            "One delivery, at its sender and at its destination");
}

}  // namespace perdure::cli
