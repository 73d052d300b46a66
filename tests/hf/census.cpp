// census < DEFAULTS: counts the families of transformers whose default config posenc reads, and says why it refuses
// each of the others. tests/reference/hf/default_configs.py writes its input. It fails if a refusal has no reason of
// its own.
#include <cstdlib>
#include <exception>
#include <iostream>
#include <map>
#include <set>
#include <string>

#include "describe.hpp"

namespace {

using described::Json;
using Groups = std::map<std::string, std::set<std::string>>;

// The outcomes, from the best.
enum class Outcome { whole, partly, without_attention, refused, without_default };

struct Reading {
  Outcome outcome = Outcome::without_default;
  std::string reason = "transformers has no default config for it";
};

/// An Error's message, without the call before it and the type after it.
std::string reason_in(std::string message) {
  const std::string start = "and this one ";
  if (const std::size_t at = message.find(start); at != message.npos) {
    return message.substr(at + start.size(), message.rfind(", got") - at - start.size());
  }
  return message.substr(message.find(": ") + 2);
}

Reading read(const Json& saved) try {
  if (saved.is_null()) return {};
  const auto config = posenc::hf::Config::parse(saved.dump());
  if (described::layers_of(config).empty()) return {Outcome::without_attention, "is read, and has no attention"};
  return {described::unhandled_in(config).empty() ? Outcome::whole : Outcome::partly, ""};
} catch (const posenc::Error& error) {
  return {Outcome::refused, reason_in(error.what())};
}

void print(const std::string& heading, const std::set<std::string>& names) {
  std::cout << heading << " (" << names.size() << ")\n ";
  for (const std::string& name : names) std::cout << ' ' << name;
  std::cout << '\n';
}

}  // namespace

int main() try {
  std::map<std::string, Reading> families;
  for (std::string line; std::getline(std::cin, line);) {
    const Json type = Json::parse(line);
    const Reading reading = read(type.at("config"));
    Reading& best = families[type.at("family")];
    if (reading.outcome < best.outcome) best = reading;
  }

  std::set<std::string> whole, partly;
  Groups others;
  for (const auto& [family, reading] : families) {
    const bool counts = reading.outcome == Outcome::whole || reading.outcome == Outcome::partly;
    (!counts ? others[reading.reason] : reading.outcome == Outcome::whole ? whole : partly).insert(family);
  }
  bool explained = true;
  for (const auto& [reason, names] : others) {
    print("Not counted: " + reason, names);
    explained = explained && reason.find("be a known type") == reason.npos;
  }
  print("Read, with something unhandled", partly);
  print("Read, with nothing unhandled", whole);
  std::cout << "posenc reads " << whole.size() + partly.size() << " of " << families.size() << " families, "
            << partly.size() << " of them with something unhandled\n";
  return explained && !whole.empty() ? EXIT_SUCCESS : EXIT_FAILURE;
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return EXIT_FAILURE;
}
