// What limits, signals and a failing GPU do to a file's copy.

#include <sys/resource.h>

#include <csignal>

#include "tests/contract/test_file.hpp"
#include "tests/engine/threads.hpp"
#include "tests/support/fake_backend.hpp"

namespace xferplan::test {
namespace {

class FileFaults : public testing::Test {
 protected:
  [[nodiscard]] Options forcing(const Plan& plan) { return {.context = &context, .plan = plan}; }

  FakeBackend fake{Mode::threaded};
  Context context{{.profile = known_profile()}};
  Buffer memory{fake, Kind::device, kSomeBytes};
};

TEST_F(FileFaults, ALimitOnFileSizeKeepsWhatFits) {
  constexpr std::size_t kLimit = 200'001;
  rlimit usual{};
  ASSERT_EQ(getrlimit(RLIMIT_FSIZE, &usual), 0);
  const rlimit tight{kLimit, usual.rlim_max};
  for (const Plan& plan : {Plan{}, staged(), staged(64 * kKiB, 3, 1, 1)}) {
    const TestFile file(1);
    ASSERT_EQ(setrlimit(RLIMIT_FSIZE, &tight), 0);
    const std::size_t moved = moved_before(
        EFBIG, [&] { copy_to_file(file.path(), 1, memory.data(), kSomeBytes, {}, forcing(plan)); });
    setrlimit(RLIMIT_FSIZE, &usual);
    EXPECT_EQ(moved, kLimit - 1);
    EXPECT_TRUE(
        same_bytes(content_of(file.path()), patched(file.initial(), 1, memory.initial().first(kLimit - 1))));
  }
}

TEST_F(FileFaults, ASlowPipeOutlastsSignalsAndHoldsUpNoOtherCopy) {
  struct sigaction interrupting{};
  struct sigaction usual{};
  interrupting.sa_handler = [](int) {};
  sigaction(SIGUSR1, &interrupting, &usual);
  Pipe pipe;
  const Bytes sent = fresh_bytes(3000);
  std::thread reader([&] {
    EXPECT_EQ(
        moved_before(
            0,
            [&] { copy_from_file(memory.data(), pipe.reader.get(), 0, kSomeBytes, {}, forcing(staged())); }),
        sent.size());
  });
  for (std::size_t offset = 0; offset < sent.size(); offset += 300) {
    Trial(fake, Direction::up).run(forcing(staged()));
    pthread_kill(reader.native_handle(), SIGUSR1);
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
    EXPECT_EQ(write(pipe.writer.get(), &sent[offset], 300), 300);
  }
  pipe.writer.reset();
  reader.join();
  sigaction(SIGUSR1, &usual, nullptr);
  EXPECT_TRUE(memory.holds(patched(memory.initial(), 0, sent)));
}

TEST_F(FileFaults, TheCallerWritesAloneIfNoThreadCanStart) {
  context.prepare();
  const TestFile file(0);
  const NoNewThreads no_threads;
  copy_to_file(file.path(), 0, memory.data(), kSomeBytes, {}, forcing(staged()));
  EXPECT_TRUE(same_bytes(content_of(file.path()), memory.initial()));
}

TEST_F(FileFaults, AFailedDownloadWritesNoWrongByte) {
  for (std::size_t after = 0; after < 8; ++after) {
    const TestFile file(0);
    fake->fail({.call = Call::queue_copy, .after = after, .once = true});
    EXPECT_THROW(
        copy_to_file(file.path(), 0, memory.data(), kSomeBytes, {}, forcing(staged(64 * kKiB, 3, 2, 1))),
        Error);
    EXPECT_EQ(fake->heal(), 1U);
    const Bytes written = content_of(file.path());
    EXPECT_TRUE(same_bytes(written, memory.initial().first(written.size())));
  }
}

}  // namespace
}  // namespace xferplan::test
