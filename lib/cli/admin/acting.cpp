// The subcommands of `perdure admin` that act: one for each verb, with one for each of its
// subjects.
#include <fmt/format.h>
#include <unistd.h>

#include <chrono>
#include <iostream>
#include <map>

#include "cli/admin/columns.hpp"
#include "cli/admin/commands.hpp"
#include "perdure/admin/detail/verbs.hpp"
#include "perdure/core/detail/propagate.hpp"
#include "perdure/core/detail/text.hpp"
#include "perdure/json/json.hpp"

namespace perdure::cli {
namespace {

using admin::Subject;
using admin::Verb;

struct ActionArguments {
  admin::Action action;
  std::vector<std::string> words;
  admin::Filter filter;
  /// An option of the filter was given.
  bool filtered = false;
  bool confirmed = false;
};

std::string counted(std::uint64_t count, Subject subject) {
  std::string noun(admin::toString(subject));
  if (count != 1) noun = noun == "delivery" ? "deliveries" : noun + "s";
  return fmt::format("{} {}", count, noun);
}

void describe(std::FILE* stream, const admin::Outcome& plan, Subject subject) {
  fmt::print(stream, "{}\nIt chooses {}{}\n", detail::printable(plan.consequence),
             counted(plan.chosen, subject), plan.chosen == 0 ? "." : ":");
  for (const Json& item : Json::parse(toJson(plan.examples))) {
    fmt::print(stream, "  {}\n", cellOf(item, {{}, "", Form::Name}));
  }
  if (plan.chosen > plan.examples.size()) fmt::print(stream, "  ...\n");
}

Result<void> confirm(const admin::Outcome& plan, Subject subject) {
  describe(stderr, plan, subject);
  if (::isatty(STDIN_FILENO) == 0) {
    return fail(ErrorCode::Invalid, "nothing was done: this cannot be undone, so add --yes");
  }
  fmt::print(stderr, "This cannot be undone. Go on? [y/N] ");
  std::string answer;
  std::getline(std::cin, answer);
  const std::string word = CLI::detail::to_lower(CLI::detail::trim_copy(answer));
  if (word == "y" || word == "yes") return {};
  return fail(ErrorCode::Cancelled, "nothing was done");
}

Result<void> report(const admin::Outcome& outcome, Subject subject, bool json) {
  const Json whole = Json::parse(toJson(outcome));
  if (json) {
    printJson(whole);
  } else if (!outcome.path.empty()) {
    fmt::print("{}\n", detail::printable(outcome.path));
  } else if (outcome.chosen != 1 || outcome.failed == 0) {
    fmt::print("Done for {}.\n", counted(outcome.done, subject));
    printTable(whole.at("failures"), columns::failures);
  }
  if (outcome.failed == 0) return {};
  PERDURE_DO(flushLines());
  const admin::Failure& first = outcome.failures.at(0);
  if (outcome.chosen == 1) return fail(first.code, first.reason);
  return fail(first.code, fmt::format("it failed for {}", counted(outcome.failed, subject)));
}

Result<void> take(const AdminClient& client, const ActionArguments& arguments, bool json) {
  const Subject subject = arguments.filter.subject;
  admin::Action action = arguments.action;
  if (!arguments.filtered) {
    PERDURE_GET(const admin::Item item, itemNamed(subject, arguments.words));
    action.items.push_back(item);
  } else if (arguments.words.empty()) {
    action.filter = arguments.filter;
  } else {
    return fail(ErrorCode::Invalid, "give a name or a filter, not both");
  }
  const bool onlyLooks = std::exchange(action.dryRun, true);
  PERDURE_GET(const admin::Outcome plan, client.act(action));
  if (plan.chosen == 0 && !arguments.filtered) {
    return fail(ErrorCode::NotFound, "that queue has no dead letters");
  }
  if (onlyLooks) {
    json ? printJson(Json::parse(toJson(plan))) : describe(stdout, plan, subject);
    return {};
  }
  if (plan.destructive && plan.chosen != 0 && !arguments.confirmed) {
    PERDURE_DO(confirm(plan, subject));
  }
  action.dryRun = false;
  action.selection = plan.selection;
  PERDURE_GET(const admin::Outcome outcome, client.act(action));
  return report(outcome, subject, json);
}

/// An empty value, as from a shell's unset variable, must not come to mean all.
std::string refuseEmpty(const std::string& value) { return value.empty() ? "is empty" : ""; }

void addFilterOptions(CLI::App& command, ActionArguments& arguments) {
  admin::Filter& filter = arguments.filter;
  const auto add = [&](const std::string& name, const std::string& description,
                       const std::function<void(const std::string&)>& set) {
    const auto setAndNote = [&arguments, set](const std::string& value) {
      arguments.filtered = true;
      set(value);
    };
    return command.add_option_function<std::string>(name, setAndNote, description)
        ->check(refuseEmpty)
        ->group("Filter, in place of a name");
  };
  auto* stuck = command
                    .add_flag_callback(
                        "--stuck", [&arguments] { arguments.filtered = true; },
                        "All that are stuck; the next three narrow that")
                    ->group("Filter, in place of a name");
  add("--kind", "Of this kind", [&filter](const std::string& kind) { filter.kind = kind; });
  add("--contains", "With this text in the id, the destination or the reason",
      [&filter](const std::string& text) { filter.contains = text; });
  const std::map<std::string, std::uint64_t> seconds{
      {"s", 1}, {"m", 60}, {"h", 3600}, {"d", 86400}};
  add("--older-than", "For longer than this, such as 90s, 15m, 2h or 7d",
      [&filter](const std::string& count) {
        const auto now = std::chrono::floor<Timestamp::duration>(std::chrono::system_clock::now());
        filter.until = now - std::chrono::seconds(std::stoll(count));
      })
      ->transform(
          CLI::AsNumberWithUnit(seconds, CLI::AsNumberWithUnit::UNIT_REQUIRED).description(""))
      ->check(CLI::Range(0LL, 3'000'000'000LL).description(""))
      ->type_name("AGE");
  if (filter.subject == Subject::Run) {
    add("--state", "The runs in this state, in place of the stuck ones",
        [&filter](const std::string& name) {
          for (auto state = RunState::Running; state <= RunState::Cancelled;
               state = static_cast<RunState>(static_cast<int>(state) + 1)) {
            if (toString(state) == CLI::detail::to_lower(name)) filter.state = state;
          }
          if (filter.state) return;
          throw CLI::ValidationError("--state",
                                     "is running, waiting, paused, completed, failed or cancelled");
        })
        ->excludes(stuck);
  }
  if (filter.subject == Subject::Run || filter.subject == Subject::Actor) {
    add("--prefix",
        filter.subject == Subject::Run
            ? "With --state and --kind: whose ids start with this"
            : "With --kind: the entities whose ids start with this, in place of the stuck ones",
        [&filter](const std::string& prefix) { filter.prefix = prefix; })
        ->excludes(stuck);
  }
}

void addAction(const AdminCommands& commands, CLI::App& command, const admin::Effect& effect) {
  auto arguments = std::make_shared<ActionArguments>();
  admin::Action& action = arguments->action;
  action.verb = effect.verb;
  arguments->filter.subject = effect.subject;
  if (effect.subject != Subject::Store) {
    command.add_option("name", arguments->words, std::string(wordsFor(effect.subject)));
  }
  if (effect.verb == Verb::Signal) {
    command.add_option("--signal", action.signal, "Its stored name")->required();
    command.add_option("--body", action.body, "Its fields")->type_name("JSON");
  }
  if (effect.verb == Verb::Fork) {
    command.add_option("--as", action.newId, "The new run's id")->required();
    command.add_option("--step", action.step, "The name or number of the first step to do again")
        ->required();
  }
  command.add_option("--note", action.note, "Why, for the audit log");
  command.add_flag("--dry-run", action.dryRun, "Only show what it would do, and to what");
  command.add_flag("-y,--yes", arguments->confirmed, "Do not ask, though it cannot be undone");
  if (effect.subject != Subject::Store && effect.subject != Subject::Schedule &&
      effect.verb != Verb::Fork) {
    addFilterOptions(command, *arguments);
  }
  commands.onRun(
      command, [] { return admin::Role::Operator; },
      [arguments](const AdminClient& client, const AdminArguments& common) {
        return take(client, *arguments, common.wantsJson());
      });
}

}  // namespace

void addAdminActions(const AdminCommands& commands) {
  std::map<Verb, CLI::App*> verbs;
  for (const admin::Effect& effect : admin::effects()) {
    const std::string subject(admin::toString(effect.subject));
    const std::string consequence(effect.consequence);
    CLI::App*& verb = verbs[effect.verb];
    if (verb == nullptr) {
      verb = commands.parent().add_subcommand(std::string(admin::toString(effect.verb)), subject);
      verb->group("Acting, on what follows the verb")->fallthrough();
    } else {
      verb->description(verb->get_description() + ", " + subject);
    }
    if (effect.subject == Subject::Store) {
      addAction(commands, *verb->description(consequence), effect);
    } else {
      addAction(commands, *verb->require_subcommand(1)->add_subcommand(subject, consequence),
                effect);
    }
  }
}

}  // namespace perdure::cli
