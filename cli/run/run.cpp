#include "cli/run/run.hpp"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/shm.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <memory>
#include <system_error>
#include <xferplan/error.hpp>

#include "cli/run/process.hpp"

// NOLINTBEGIN(concurrency-mt-unsafe): the command has one thread.

namespace xferplan::cli {
namespace {

using preload::Mode;
using preload::Tally;

// As shells have them.
constexpr int kExitCannotRun = 126;
constexpr int kExitNotFound = 127;

/// LD_PRELOAD splits at spaces and colons, expands dollar signs, and has no way to quote them. A path with
/// one is given through a descriptor that this process keeps open.
std::string name_for_loader(const std::filesystem::path& library) {
  if (access(library.c_str(), R_OK) != 0) {
    throw Error(ErrorCode::io,
                fmt::format("cannot read {}: {}; install xferplan again, or move its folders together",
                            library.string(), std::strerror(errno)));
  }
  if (library.string().find_first_of(" :$") == std::string::npos) {
    return library;
  }
  const int folder =
      checked(open(library.parent_path().c_str(), O_PATH | O_CLOEXEC), "open the library's folder");
  return fmt::format("/proc/{}/fd/{}/{}", getpid(), folder, library.filename().string());
}

/// Last, so that what the user preloads sees the calls that it always saw.
void add_to_preloads(const std::string& library) {
  const char* others = std::getenv("LD_PRELOAD");
  setenv("LD_PRELOAD",
         (others != nullptr && *others != '\0' ? fmt::format("{}:{}", others, library) : library).c_str(), 1);
}

/// It is removed at once, which on Linux leaves it open to others until its last user has gone. So it needs
/// no file or inherited descriptor, and no ending leaves it behind.
const Tally& share_tally(Mode mode) {
  const int segment = checked(shmget(IPC_PRIVATE, sizeof(Tally), 0600), "make System V shared memory");
  void* memory = shmat(segment, nullptr, 0);
  shmctl(segment, IPC_RMID, nullptr);
  checked(reinterpret_cast<std::intptr_t>(memory) == -1 ? -1 : 0, "map System V shared memory");
  auto* tally = new (memory) Tally{};
  tally->sealed = Tally::seal();
  setenv(preload::kRunVariable, fmt::format("{} {}", static_cast<int>(mode), segment).c_str(), 1);
  return *tally;
}

const char* why_no_call(const Tally& tally, const Ending& ending) {
  if (tally.saw_driver_alone) {
    return "the program uses CUDA without the shared runtime, as one that is linked statically does, which "
           "is "
           "nvcc's default; link it with -cudart shared";
  }
  if (tally.saw_shared_runtime) {
    return "the program loaded a shared CUDA runtime, but made no cudaMemcpy or cudaMemcpy2D call that is "
           "linked "
           "to it; copies through the driver, dlsym, a static runtime or a CUDA other than 12 or 13 cannot "
           "be seen";
  }
  if (WIFSIGNALED(ending.wait_status)) {
    return "a signal ended the program before it had made one through a shared CUDA runtime";
  }
  return "no process was seen to load the shared CUDA runtime; if the program uses CUDA, link it with "
         "-cudart "
         "shared, since a statically linked runtime cannot be seen, and let it keep LD_PRELOAD and "
         "XFERPLAN_RUN";
}

void report(const Session& session, const Tally& tally, Mode mode, const Ending& ending) {
  if (!tally.caught_a_call) {
    session.note(fmt::format("no copy was caught: {}", why_no_call(tally, ending)));
    return;
  }
  if (tally.could_not_start) {
    const std::string_view why(tally.why_not.begin(),
                               std::find(tally.why_not.begin(), tally.why_not.end(), '\0'));
    session.note(fmt::format("xferplan could not start, and left the copies to CUDA: {}", why));
  }
  if (mode != Mode::plain) {
    session.console.err << to_text(tally, mode);
  }
}

[[noreturn]] void run_program(const Session& session, Mode mode) {
  if (session.program.empty()) {
    throw Error(ErrorCode::invalid_argument, "no program was given; type 'xferplan run -- PROGRAM ARGS'");
  }
  add_to_preloads(name_for_loader(session.console.preload_library));
  const Tally& tally = share_tally(mode);
  const Ending ending = supervise(session.program);
  if (ending.exec_error != 0) {
    session.console.err << fmt::format(
        "xferplan: cannot run '{}': {}; check its name, its permissions and PATH\n",
        detail::one_line(session.program.front()), std::strerror(ending.exec_error));
    std::exit(ending.exec_error == ENOENT ? kExitNotFound : kExitCannotRun);
  }
  report(session, tally, mode, ending);
  end_likewise(ending.wait_status);
}

}  // namespace

Command run_command() {
  const auto mode = std::make_shared<Mode>(Mode::plain);
  const auto at_least = [mode](Mode wanted) {
    return [mode, wanted](const std::string&) { *mode = std::max(*mode, wanted); };
  };
  return {
      .name = "run",
      .summary = "Run the program that follows --, and make its large pageable copies for it",
      .examples = {"xferplan run -- python train.py --epochs 3",
                   "xferplan run --observe -- ./solver input.dat"},
      .flags = {{"--summary", "", "At the end, print the copies, their times and advice to standard error",
                 at_least(Mode::summary)},
                {"--observe", "", "Change no copy, and print the summary with what xferplan would save",
                 at_least(Mode::observe)}},
      .run = [mode](const Session& session) { run_program(session, *mode); },
      .runs_a_program = true};
}

}  // namespace xferplan::cli

// NOLINTEND(concurrency-mt-unsafe)
