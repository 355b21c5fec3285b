#include "cli/render/words.hpp"

#include <fmt/format.h>

#include "planner/costs.hpp"
#include "planner/size_text.hpp"

namespace xferplan::cli {

std::string path_words(Direction direction, Memory memory) {
  return detail::crosses_link(direction) ? fmt::format("{}, {}", to_string(direction), to_string(memory))
                                         : fmt::format("{0} to {0}", to_string(direction));
}

std::string route_words(const Plan& plan) {
  std::string words(to_string(plan.route));
  if (plan.slots > 0) {
    words += fmt::format(": {}, {} stores, {} of {}, {}", counted(plan.threads, "thread"),
                         to_string(plan.store), counted(plan.slots, "slot"),
                         detail::format_size(plan.chunk_bytes), counted(plan.streams, "stream"));
  }
  return words;
}

std::string file_words(const ProfileSource& source) {
  return source.file.empty() ? "the embedded default" : detail::one_line(source.file.native());
}

std::string gain_words(double ratio) { return fmt::format("{:.1f}x", ratio); }

std::string counted(std::uint64_t count, std::string_view noun) {
  return fmt::format("{} {}{}", count, noun, count == 1 ? "" : "s");
}

}  // namespace xferplan::cli
