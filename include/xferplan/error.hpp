#pragma once

#include <stdexcept>
#include <string>

#include <xferplan/export.hpp>

namespace xferplan {

/// Values are stable. Later releases may add more.
enum class ErrorCode {
  invalid_argument = 1,  ///< A pointer, size, plan, option or environment value that cannot be right.
  out_of_range = 2,      ///< A size that overflows, or runs past its allocation.
  no_driver = 3,
  no_device = 4,
  bad_profile = 5,
  newer_profile = 6,  ///< Written in a format that this release does not know.
  io = 7,
  cuda = 8,  ///< CUDA refused a call: see Error::cuda_status().
  out_of_memory = 9,
  cancelled = 10,
};

/// What every failure in this library throws. what() is one line that names the cause and the remedy.
class XFERPLAN_API Error : public std::runtime_error {
 public:
  Error(ErrorCode code, const std::string& message, int cuda_status = 0)
      : std::runtime_error(message), code_(code), cuda_status_(cuda_status) {}

  [[nodiscard]] ErrorCode code() const noexcept { return code_; }
  /// The cudaError_t behind the failure, or 0. It never reaches the application's cudaGetLastError().
  [[nodiscard]] int cuda_status() const noexcept { return cuda_status_; }

 private:
  ErrorCode code_;
  int cuda_status_;
};

}  // namespace xferplan
