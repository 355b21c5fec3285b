#pragma once

#include <filesystem>
#include <memory>
#include <string>

#include <xferplan/export.hpp>

namespace xferplan {

namespace detail {
struct ProfileData;
}

/// One machine's identity and fitted costs. Immutable, cheap to copy, and safe to share between threads.
class XFERPLAN_API Profile {
 public:
  /// Throws Error: io, bad_profile or newer_profile. Needs no GPU.
  [[nodiscard]] static Profile load(const std::filesystem::path& file);

  /// Another machine's profile, from which a machine without one of its own starts.
  [[nodiscard]] static Profile embedded();

  /// Replaces the file atomically. Throws Error: io.
  void save(const std::filesystem::path& file) const;

  /// Saves it where the user's programs look for it, and returns that file. Throws Error: io.
  std::filesystem::path install() const;  // NOLINT(modernize-use-nodiscard): the path is a courtesy.

  [[nodiscard]] const std::string& gpu_model() const noexcept;
  [[nodiscard]] const std::string& cpu_model() const noexcept;

  /// For the library's own use.
  explicit Profile(std::shared_ptr<const detail::ProfileData> data) noexcept : data_(std::move(data)) {}
  [[nodiscard]] const detail::ProfileData& data() const noexcept { return *data_; }

 private:
  std::shared_ptr<const detail::ProfileData> data_;
};

}  // namespace xferplan
