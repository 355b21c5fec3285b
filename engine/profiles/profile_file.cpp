// Moves a profile between memory and a named file.

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <random>
#include <system_error>

#include <fmt/format.h>
#include <xferplan/error.hpp>
#include <xferplan/profile.hpp>

#include "base/one_line.hpp"
#include "base/quiet_signals.hpp"
#include "base/size_text.hpp"
#include "base/units.hpp"
#include "engine/profiles/replace_file.hpp"
#include "planner/profile/profile_toml.hpp"

namespace xferplan {
namespace detail {
namespace {

namespace fs = std::filesystem;

// Some fifty times a real profile.
constexpr std::size_t kMaxProfileBytes = 4 * kMiB;

template <typename Result>
Result checked(Result result) {
  if (result < 0) throw std::system_error(errno, std::generic_category());
  return result;
}

class OpenFile {
 public:
  OpenFile(const fs::path& file, int flags)
      : descriptor_(
            checked(TEMP_FAILURE_RETRY(::open(file.c_str(), flags | O_CLOEXEC | O_NOCTTY, DEFFILEMODE)))) {}
  ~OpenFile() { ::close(descriptor()); }
  OpenFile(const OpenFile&) = delete;
  OpenFile& operator=(const OpenFile&) = delete;

  [[nodiscard]] int descriptor() const { return static_cast<int>(descriptor_); }

 private:
  long descriptor_;
};

[[noreturn]] void fail(std::string_view action, const fs::path& file, std::string_view cause,
                       std::string_view remedy) {
  throw Error(ErrorCode::io,
              fmt::format("cannot {} profile {}: {}; {}", action, one_line(file.native()), cause, remedy));
}

std::string read_text(const fs::path& file) {
  const OpenFile input(file, O_RDONLY | O_NONBLOCK);  // Opening a FIFO would otherwise wait for a writer.
  struct stat status{};
  checked(::fstat(input.descriptor(), &status));
  if (!S_ISREG(status.st_mode)) {
    fail("read", file, S_ISDIR(status.st_mode) ? "it is a folder" : "it is not a regular file",
         "name a .toml file that 'xferplan calibrate' wrote");
  }
  const auto size = static_cast<std::size_t>(status.st_size);
  if (size > kMaxProfileBytes) {
    throw Error(
        ErrorCode::bad_profile,
        fmt::format("profile {}: it is over the limit of {}; name a file that 'xferplan calibrate' wrote",
                    one_line(file.native()), format_size(kMaxProfileBytes)));
  }
  std::string text(size, '\0');
  for (std::size_t done = 0; done < text.size();) {
    const auto count = checked(TEMP_FAILURE_RETRY(::read(input.descriptor(), &text[done], size - done)));
    if (count == 0) text.resize(done);
    done += static_cast<std::size_t>(count);
  }
  return text;
}

void replace_atomically(const fs::path& file, std::string_view text) {
  // Random, because writers on several nodes may share the folder. Lookup passes over this extension.
  std::random_device random;
  const fs::path temporary =
      file.parent_path() / fmt::format(".xferplan-{:08x}{:08x}.tmp", random(), random());
  const QuietSignals quiet;
  const OpenFile output(temporary, O_WRONLY | O_CREAT | O_EXCL);
  try {
    while (!text.empty()) {
      const auto count = checked(TEMP_FAILURE_RETRY(::write(output.descriptor(), text.data(), text.size())));
      text.remove_prefix(static_cast<std::size_t>(count));
    }
    checked(TEMP_FAILURE_RETRY(::fsync(output.descriptor())));
    fs::rename(temporary, file);
  } catch (...) {
    ::unlink(temporary.c_str());
    throw;
  }
}

}  // namespace

bool is_replaceable(const fs::path& file) {
  const fs::file_status status = fs::status(file);
  return file.has_filename() && (!fs::exists(status) || fs::is_regular_file(status));
}

void replace_file(const fs::path& file, std::string_view text) {
  const fs::path target = fs::weakly_canonical(fs::absolute(file));
  fs::create_directories(target.parent_path());
  replace_atomically(target, text);
}

}  // namespace detail

Profile Profile::load(const std::filesystem::path& file) {
  try {
    return Profile(std::make_shared<const detail::ProfileData>(
        detail::parse_profile(detail::read_text(file), file.native())));
  } catch (const std::system_error& error) {
    detail::fail("read", file, error.code().message(),
                 "check the path, or run 'xferplan calibrate' to write one");
  }
}

void Profile::save(const std::filesystem::path& file) const {
  try {
    if (!detail::is_replaceable(file)) {
      detail::fail("write", file, "it is not a regular file", "name a file, such as profile.toml");
    }
    detail::replace_file(file, detail::format_profile(*data_));
  } catch (const std::system_error& error) {
    detail::fail("write", file, error.code().message(), "choose a writable folder with free space");
  }
}

}  // namespace xferplan
