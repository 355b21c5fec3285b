#include "cli/bench/soak/command.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <memory>
#include <stdexcept>
#include <xferplan/error.hpp>

#include "base/size_text.hpp"
#include "cli/common/interrupt.hpp"
#include "cli/common/progress_bar.hpp"
#include "cli/common/table.hpp"

namespace xferplan::cli {
namespace {

using detail::format_size;

SoakRecord run_with_progress(Soak& soak, double seconds, const Console& console) {
  const InterruptWatch watch;
  ProgressBar bar(console);
  return soak.run([&](const SoakSample& now) {
    bar.show(std::min(now.seconds / seconds, 1.0), format_size(now.moved_bytes));
    return !InterruptWatch::raised();
  });
}

}  // namespace

void soak(double seconds, std::uint64_t seed, const ProfileChoice& choice, const Session& session) {
  const ProfileSource source = choice.for_copying(session);
  // Said first, so that a run which crashes can be repeated too.
  session.note(fmt::format("drawing copies with --seed {}", seed));
  auto soak = std::make_unique<Soak>(
      ContextOptions{.device = choice.device, .profile = source.profile},
      SoakSettings{.seconds = seconds, .seed = seed, .largest_bytes = session.console.cold_bytes / 16});
  SoakResult result{source, soak->device(), detail::system_driver().describe(soak->device()).model, seed, {}};
  result.record = run_with_progress(*soak, seconds, session.console);
  if (result.record.has_hung) {
    [[maybe_unused]] const Soak* const abandoned = soak.release();
  }
  session.print(result);
  if (result.record.verdict == SoakVerdict::interrupted) {
    throw Error(ErrorCode::cancelled, "the soak was interrupted; run it again to the end");
  }
  if (result.record.verdict != SoakVerdict::passed) {
    throw std::runtime_error(
        fmt::format("the soak failed: {}; if it passes with XFERPLAN_DISABLE=1, keep that set and report "
                    "this bug with --seed {}",
                    result.record.failure, seed));
  }
}

std::string to_text(const SoakResult& result) {
  const SoakRecord& record = result.record;
  std::vector<Row> rows{{"time", "copies", "moved", "checked", "memory", "threads", "descriptors"}};
  for (const SoakSample& sample : record.samples) {
    rows.push_back({detail::format_seconds(sample.seconds), fmt::to_string(sample.copies),
                    format_size(sample.moved_bytes), format_size(sample.checked_bytes),
                    fmt::format("{} MiB", sample.resident_bytes / detail::kMiB),
                    fmt::to_string(sample.threads), fmt::to_string(sample.descriptors)});
  }
  std::vector<std::string> routes;
  for (std::size_t route = 0; route < record.bytes_by_route.size(); ++route) {
    if (const std::uint64_t bytes = record.bytes_by_route[route]; bytes > 0) {
      routes.push_back(fmt::format(", {} {}", format_size(bytes), detail::kNames<Route>[route]));
    }
  }
  const SoakSample& last = record.samples.back();
  std::string verdict = "FAILED: " + record.failure;
  if (record.failure.empty()) {
    verdict = fmt::format("{}: no wrong byte, no hang, {}",
                          record.verdict == SoakVerdict::passed ? "Passed" : "Interrupted",
                          record.judged_growth ? "no growth" : "too short to judge growth");
  }
  return fmt::format("Soak of GPU {} ({}) with --seed {}\n\n{}\nMoved {} at {}{}.\n{}.\n", result.device,
                     result.gpu, result.seed, format_table(">>>>>>>", rows), format_size(last.moved_bytes),
                     detail::format_rate(static_cast<double>(last.moved_bytes) / last.seconds),
                     fmt::join(routes, ""), verdict);
}

}  // namespace xferplan::cli
