#pragma once

#include <array>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <mutex>
#include <optional>
#include <span>
#include <string>
#include <thread>
#include <vector>

#include "base/clock.hpp"
#include "base/names.hpp"
#include "cli/bench/soak/copier.hpp"

namespace xferplan::cli {

struct SoakSettings {
  double seconds = 0;
  std::uint64_t seed = 0;
  std::size_t largest_bytes = 0;  ///< Of one copy. At least 16 KiB.
  unsigned threads = 32;
  double hang_seconds = 60;  ///< A copy that takes longer has hung.
  /// A shorter run is not checked for leaks, since it is still warming up.
  double growth_check_from_seconds = 10;
};

/// The totals so far, and what the process holds.
struct SoakSample {
  double seconds = 0;
  std::uint64_t copies = 0;
  std::uint64_t moved_bytes = 0;
  std::uint64_t checked_bytes = 0;  ///< Those moved, and the padding and margins around them.
  std::size_t resident_bytes = 0;
  std::size_t threads = 0;
  std::size_t descriptors = 0;
};

enum class SoakVerdict : std::uint8_t { passed, wrong_bytes, hang, growth, error, interrupted };

struct SoakRecord {
  SoakVerdict verdict = SoakVerdict::passed;
  std::string failure;    ///< Its cause, unless it passed or was interrupted.
  bool has_hung = false;  ///< Perhaps after another failure.
  bool judged_growth = false;
  std::vector<SoakSample> samples;  ///< Evenly spaced, but for the last.
  std::array<std::uint64_t, detail::kNames<Route>.size()> bytes_by_route{};
};

/// What kept growing after the first quarter of a run, if anything did. One step up is no growth.
[[nodiscard]] std::optional<std::string> growth_in(std::span<const SoakSample> samples);

/// Random copies on many threads. Only the thread that made it may use it.
class Soak : detail::Immovable {
 public:
  /// Throws Error.
  Soak(const ContextOptions& options, const SoakSettings& settings);
  /// Joins the threads, so it never returns after a hang.
  ~Soak();

  /// Once only. `should_continue` is given the latest sample several times a second, and may interrupt the
  /// run.
  [[nodiscard]] SoakRecord run(const std::function<bool(const SoakSample&)>& should_continue);

  [[nodiscard]] int device() const { return context_.device(); }

 private:
  /// One thread, and the copy that it is in.
  struct CopyThread {
    unsigned index = 0;
    std::unique_ptr<Copier> copier;
    const SoakCase* soak_case = nullptr;
    std::uint64_t copies = 0;
    detail::Clock::time_point since;
    std::thread thread;
  };

  void keep_copying(CopyThread& copy_thread);
  [[nodiscard]] SoakSample sample(detail::Clock::time_point start);
  /// Whether some copy is still running. If one has hung, it fails the soak and returns false.
  [[nodiscard]] bool has_running_copies();
  /// With the mutex held. The first failure is kept.
  void fail(SoakVerdict verdict, const CopyThread& copy_thread, const std::string& what);

  const SoakSettings settings_;
  Context context_;
  const detail::DeviceScope scope_;
  const SharedBuffers shared_;
  std::vector<CopyThread> threads_;
  std::atomic<bool> stopping_ = false;

  std::mutex mutex_;  ///< Guards what follows, and each CopyThread's `soak_case`, `copies` and `since`.
  SoakSample totals_;
  SoakRecord record_;
};

}  // namespace xferplan::cli

template <>
inline constexpr auto xferplan::detail::kNames<xferplan::cli::SoakVerdict> =
    std::to_array<std::string_view>({"passed", "wrong-bytes", "hang", "growth", "error", "interrupted"});
