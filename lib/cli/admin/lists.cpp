// The subcommands of `perdure admin` that print a list.
#include <fmt/format.h>

#include <algorithm>
#include <map>

#include "cli/admin/columns.hpp"
#include "cli/admin/commands.hpp"
#include "perdure/core/detail/propagate.hpp"

namespace perdure::cli {
namespace {

constexpr std::size_t rowsOnTerminal = 50;
constexpr std::size_t rowsInRequest = 1000;

struct List {
  std::string view;
  std::span<const Column> columns;
  std::string_view ifEmpty;
  /// Turns the API's items into the rows of a table.
  Json (*rowsOf)(const Json& items) = nullptr;
  std::map<std::string, std::string> parameters{};
  /// Names an actor, whose kind and id are parameters too.
  std::optional<std::vector<std::string>> actor{};
  std::size_t limit = 0;
};

Json workflowRows(const Json& workflows) {
  Json rows = Json::array();
  for (const Json& workflow : workflows) {
    Json& row = rows.emplace_back(Json{{"kind", workflow.at("kind")}});
    for (const Json& each : workflow.at("counts")) {
      row[each.at("state").get<std::string>()] =
          each.at("count").dump() + (each.at("more").get<bool>() ? "+" : "");
    }
  }
  return rows;
}

Json queueRows(const Json& brokers) {
  Json rows = Json::array();
  for (const Json& broker : brokers) {
    const Json& queues = broker.at("stats").at("queues");
    for (const Json& each : queues.empty() ? Json::array({Json::object()}) : queues) {
      Json& row = rows.emplace_back(each);
      row["broker"] = broker.at("name");
      row["problem"] = broker.at("problem");
    }
  }
  return rows;
}

/// What an action had done is not known if it has not ended.
Json auditRows(const Json& entries) {
  Json rows = entries;
  for (Json& row : rows) {
    if (!row.at("ended").is_null()) continue;
    row["done"] = row["failed"] = "?";
    row["ended"] = "not finished";
  }
  return rows;
}

Result<void> print(const AdminClient& client, const AdminArguments& arguments, List list) {
  if (list.actor) {
    PERDURE_GET(const admin::Item actor, itemNamed(admin::Subject::Actor, *list.actor));
    list.parameters.insert({{"kind", actor.kind}, {"id", actor.id}});
  }
  const bool json = arguments.wantsJson();
  std::size_t left = list.limit != 0 ? list.limit : json ? SIZE_MAX : rowsOnTerminal;
  Json rows = Json::array();
  Json gaps = Json::array();
  std::string& after = list.parameters["after"];
  do {
    list.parameters["limit"] = std::to_string(std::min(left, rowsInRequest));
    PERDURE_GET(const Json page,
                client.get(list.view, Parameters(list.parameters.begin(), list.parameters.end())));
    for (const Json& item : page.at("items")) json ? printJson(item) : rows.push_back(item);
    if (!page.value("gaps", Json::array()).empty()) gaps = page["gaps"];
    left -= std::min(left, page.at("items").size());
    after = page.at("next");
    PERDURE_DO(flushLines());
  } while (!after.empty() && left != 0);

  if (!json) {
    printTable(list.rowsOf != nullptr ? list.rowsOf(rows) : rows, list.columns);
    if (rows.empty() && gaps.empty()) fmt::print("{}\n", list.ifEmpty);
    if (!after.empty()) fmt::print("There are more: raise --limit.\n");
  }
  if (gaps.empty()) return {};
  PERDURE_DO(flushLines());
  return fail(ErrorCode::Unavailable, "this list is not whole: " + cellOf(gaps, {{}, ""}));
}

class ListCommand {
 public:
  ListCommand(const AdminCommands& commands, const std::string& description, List list)
      : list_(std::make_shared<List>(std::move(list))),
        command_(commands.addView(list_->view, description,
                                  [list = list_](const auto& client, const auto& arguments) {
                                    return print(client, arguments, *list);
                                  })) {
    command_.add_option("--limit", list_->limit, "At most this many (50 in a table, or else all)")
        ->check(CLI::PositiveNumber);
  }

  ListCommand& takes(const std::string& name, const std::string& description) {
    command_.add_option(name, list_->parameters[name], description)->required();
    return *this;
  }
  ListCommand& mayTake(const std::string& name, const std::string& description) {
    command_.add_option("--" + name, list_->parameters[name], description);
    return *this;
  }
  void takesActor() {
    command_.add_option("actor", list_->actor.emplace(), "[KIND] ID")->required();
  }

 private:
  std::shared_ptr<List> list_;
  CLI::App& command_;
};

}  // namespace

void addAdminLists(const AdminCommands& commands) {
  using namespace columns;
  const auto add = [&](const std::string& description, List list) {
    return ListCommand(commands, description, std::move(list));
  };
  add("Everything that is stuck, oldest first, and why", {"stuck", stuck, "Nothing is stuck."})
      .mayTake("subject", "delivery, timer, actor, run, projection, dead-letter or peer")
      .mayTake("kind", "Of this kind of actor or run")
      .mayTake("contains", "With this text in its id, destination or reason");
  add("What has this id or name, or one that starts with it", {"search", found, "Nothing found."})
      .takes("text", "An id, or KIND/ID");
  add("The kinds of workflows, and their runs by state",
      {"workflows", workflows, "The program has no workflows.", workflowRows});
  add("The runs in a state", {"runs", runs, "There are no such runs."})
      .takes("state", "running, waiting, paused, completed, failed or cancelled")
      .mayTake("kind", "Of this workflow")
      .mayTake("prefix", "Whose ids start with this; it needs --kind");
  add("All the steps of a run, with their values", {"steps", steps, "It has begun no step."})
      .takes("kind", "The workflow")
      .takes("id", "The run");
  add("The schedules", {"schedules", schedules, "The program has no schedules."});
  add("The kinds of entities, and the spawned actors", {"kinds", kinds, "There are no actors."});
  add("The stored entities of a kind", {"actors", actors, "None has stored anything."})
      .takes("kind", "As `kinds` prints it")
      .mayTake("prefix", "Whose ids start with this");
  add("The events of an actor, newest first", {"events", events, "It has no events."}).takesActor();
  add("The queues of each broker", {"queues", queues, "The program has no broker.", queueRows});
  add("The dead letters of a queue", {"dead-letters", deadLetters, "It has no dead letters."})
      .takes("broker", "As `queues` prints it")
      .takes("queue", "The queue");
  add("The projections, and their lag",
      {"projections", projections, "The program has no projections."});
  add("What operators have done, newest first",
      {"audit", audit, "No action has been taken.", auditRows});
}

}  // namespace perdure::cli
