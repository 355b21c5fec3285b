// Files, pipes and devices, to and from device memory.

#include <sys/mman.h>

#include <thread>

#include "tests/contract/contract.hpp"
#include "tests/contract/test_file.hpp"

namespace xferplan::test {
namespace {

/// Enough for a file that is not cached to be read past the cache, or read ahead.
constexpr std::size_t kLargeBytes = 17 * kMiB + 5;

std::vector<std::optional<Plan>> file_plans() {
  return {std::nullopt, Plan{}, staged(), staged(5000, 2, 1, 1)};
}

TEST_P(Contract, ReadsAnyRangeOfAFile) {
  const TestFile file(kSomeBytes + 5000);
  for (const std::optional<Plan>& plan : file_plans()) {
    for (const auto& [offset, bytes] :
         {std::pair<std::size_t, std::size_t>{0, 1}, {4097, kSomeBytes}, {5000, kSomeBytes}}) {
      for (const Kind kind : {Kind::device, Kind::managed}) {
        const Buffer dst(backend(), kind, bytes, 3);
        const Plan ran = copy_from_file(dst.data(), file.path(), offset, bytes, {}, forcing(plan));
        EXPECT_TRUE(dst.holds(file.initial().subspan(offset, bytes))) << to_string(ran);
        EXPECT_EQ(ran.route, plan ? plan->route : Route::staged);
      }
    }
  }
}

TEST_P(Contract, FilesReachPast4GiB) {
  constexpr std::uint64_t kOffset = 4096 * kMiB - 1000;
  for (const std::optional<Plan>& plan : file_plans()) {
    const TestFile sparse(0);
    const Buffer src(backend(), Kind::device, kSomeBytes);
    const Buffer dst(backend(), Kind::device, kSomeBytes);
    copy_to_file(sparse.path(), kOffset, src.data(), kSomeBytes, {}, forcing(plan));
    EXPECT_EQ(std::filesystem::file_size(sparse.path()), kOffset + kSomeBytes);
    copy_from_file(dst.data(), sparse.path(), kOffset, kSomeBytes, {}, forcing(plan));
    EXPECT_TRUE(dst.holds(src.initial()));
  }
}

TEST_P(Contract, ReadsALargeFileWhetherCachedOrNot) {
  const TestFile file(kLargeBytes + 77);
  const Descriptor descriptor(file.path(), O_RDONLY);
  const auto expect_read = [&](const auto& source, std::size_t offset) {
    const Buffer dst(backend(), Kind::device, kLargeBytes);
    const Plan plan = copy_from_file(dst.data(), source, offset, kLargeBytes, {}, planned());
    EXPECT_TRUE(dst.holds(file.initial().subspan(offset, kLargeBytes))) << to_string(plan);
    file.evict();
    return plan;
  };
  EXPECT_GT(expect_read(file.path(), 77).predicted_seconds, 0) << "the profile covers a cached file";
  expect_read(file.path(), 0);
  expect_read(file.path(), 77);
  expect_read(descriptor.get(), 77);
  EXPECT_EQ(fcntl(descriptor.get(), F_GETFL) & O_DIRECT, 0);
  EXPECT_EQ(lseek(descriptor.get(), 0, SEEK_CUR), 0);
}

TEST_P(Contract, UploadsAMappingThatIsNotCached) {
  const TestFile file(2 * kLargeBytes + 1);
  file.evict();
  const Descriptor descriptor(file.path(), O_RDONLY);
  void* mapping = mmap(nullptr, file.initial().size(), PROT_READ, MAP_PRIVATE, descriptor.get(), 0);
  const Buffer dst(backend(), Kind::device, 2 * kLargeBytes);
  const Plan plan = plan_and_copy(dst.data(), static_cast<std::byte*>(mapping) + 1, dst.size(), {},
                                  forcing(staged(2 * kMiB)));
  munmap(mapping, file.initial().size());
  EXPECT_EQ(plan.memory, Memory::file_mapped);
  EXPECT_TRUE(dst.holds(file.initial().subspan(1)));
}

TEST_P(Contract, AShortFileLeavesItsBytesOnTheDeviceAndNoMore) {
  const TestFile file(kSomeBytes);
  for (const std::optional<Plan>& plan : file_plans()) {
    for (const std::size_t offset : {std::size_t{0}, std::size_t{123}, kSomeBytes, kSomeBytes + 1}) {
      const Buffer dst(backend(), Kind::device, 2 * kSomeBytes);
      const auto valid = file.initial().subspan(std::min(offset, kSomeBytes));
      EXPECT_EQ(
          moved_before(
              0, [&] { copy_from_file(dst.data(), file.path(), offset, dst.size(), {}, forcing(plan)); }),
          valid.size());
      EXPECT_TRUE(dst.holds(patched(dst.initial(), 0, valid)));
    }
  }
}

TEST_P(Contract, WritingCreatesAFileOrKeepsItsOtherBytes) {
  const Buffer src(backend(), Kind::device, kSomeBytes, 1);
  for (const std::optional<Plan>& plan : file_plans()) {
    const TestFile file(2 * kSomeBytes);
    copy_to_file(file.path(), 9, src.data(), kSomeBytes, {}, forcing(plan));
    EXPECT_TRUE(same_bytes(content_of(file.path()), patched(file.initial(), 9, src.initial())));
    copy_to_file(file.missing(), 9, src.data(), kSomeBytes, {}, forcing(plan));
    EXPECT_TRUE(same_bytes(content_of(file.missing()), patched({}, 9, src.initial())));
  }
  const TestFile file(1);
  copy_to_file(file.missing(), 0, nullptr, 0);
  EXPECT_TRUE(content_of(file.missing()).empty());
}

TEST_P(Contract, ADescriptorThatAppendsGetsTheBytesInOrder) {
  const TestFile file(100);
  const Descriptor descriptor(file.path(), O_WRONLY | O_APPEND);
  const Buffer src(backend(), Kind::device, kSomeBytes);
  EXPECT_TRUE(is_refused(ErrorCode::invalid_argument, "only appends",
                         [&] { copy_to_file(descriptor.get(), 1, src.data(), kSomeBytes, {}, planned()); }));
  EXPECT_EQ(copy_to_file(descriptor.get(), 0, src.data(), kSomeBytes, {}, forcing(staged())).threads, 1U);
  EXPECT_TRUE(same_bytes(content_of(file.path()), patched(file.initial(), 100, src.initial())));
  EXPECT_EQ(lseek(descriptor.get(), 0, SEEK_CUR), 0);
}

TEST_P(Contract, CopiesAtTheCurrentPositionFollowEachOther) {
  constexpr std::size_t kHeader = 8 * kKiB;
  constexpr std::size_t kBytes = 260 * kKiB;
  for (const int flags : {0, O_APPEND, O_DIRECT, O_APPEND | O_DIRECT}) {
    for (const std::optional<Plan>& plan : file_plans()) {
      const TestFile file(kHeader);
      const Descriptor descriptor(file.path(), O_RDWR | flags);
      if (descriptor.get() < 0) continue;  // The temporary folder has no O_DIRECT.
      const auto position = [&] { return static_cast<std::size_t>(lseek(descriptor.get(), 0, SEEK_CUR)); };
      const Buffer src(backend(), Kind::device, 2 * kBytes);
      lseek(descriptor.get(), (flags & O_APPEND) != 0 ? 1 : kHeader, SEEK_SET);
      for (const std::size_t done : {std::size_t{0}, kBytes}) {
        copy_to_file(descriptor.get(), kCurrentPosition, src.data() + done, kBytes, {}, forcing(plan));
        EXPECT_EQ(position(), kHeader + done + kBytes);
      }
      EXPECT_TRUE(same_bytes(content_of(file.path()), patched(file.initial(), kHeader, src.initial())));

      const Buffer dst(backend(), Kind::device, 3 * kBytes);
      lseek(descriptor.get(), kHeader, SEEK_SET);
      copy_from_file(dst.data(), descriptor.get(), kCurrentPosition, 77, {}, forcing(plan));
      copy_from_file(nullptr, descriptor.get(), kCurrentPosition, 0);
      EXPECT_EQ(position(), kHeader + 77);
      const auto read_too_much = [&] {
        copy_from_file(dst.data() + 77, descriptor.get(), kCurrentPosition, 2 * kBytes, {}, forcing(plan));
      };
      EXPECT_EQ(moved_before(0, read_too_much), 2 * kBytes - 77);
      EXPECT_EQ(position(), kHeader + 2 * kBytes);
      EXPECT_TRUE(dst.holds(patched(dst.initial(), 0, src.initial())));
    }
  }
}

TEST_P(Contract, ACancelledReadOfAStalledPipeLosesNoByte) {
  for (const int flags : {0, O_NONBLOCK}) {
    for (const Plan& plan : {Plan{}, staged()}) {
      const Pipe pipe(flags);
      const Bytes sent = fresh_bytes(3000);
      const Buffer dst(backend(), Kind::device, sent.size());
      ASSERT_EQ(write(pipe.writer.get(), sent.data(), 1000), 1000);
      const auto read_until_stalled = [&] {
        copy_from_file(dst.data(), pipe.reader.get(), kCurrentPosition, sent.size(), {}, forcing(plan),
                       [](std::size_t bytes) { return bytes < 1000; });
      };
      EXPECT_EQ(moved_before(ECANCELED, read_until_stalled), 1000U);
      EXPECT_EQ(fcntl(pipe.reader.get(), F_GETFL) & O_NONBLOCK, flags);
      ASSERT_EQ(write(pipe.writer.get(), &sent[1000], 2000), 2000);
      copy_from_file(dst.data() + 1000, pipe.reader.get(), kCurrentPosition, 2000, {}, forcing(plan));
      EXPECT_TRUE(dst.holds(sent));
    }
  }
}

TEST_P(Contract, ADirectDescriptorReadsAnyRangeAndWritesWholeBlocks) {
  for (const std::optional<Plan>& plan : file_plans()) {
    const TestFile file(kSomeBytes);
    const Descriptor direct(file.path(), O_RDWR | O_DIRECT);
    if (direct.get() < 0) GTEST_SKIP() << "the temporary folder has no O_DIRECT";
    for (const std::size_t offset : {0U, 4095U}) {
      const Buffer dst(backend(), Kind::device, kSomeBytes + 9000);
      EXPECT_EQ(
          moved_before(
              0, [&] { copy_from_file(dst.data(), direct.get(), offset, dst.size(), {}, forcing(plan)); }),
          kSomeBytes - offset);
      EXPECT_TRUE(dst.holds(patched(dst.initial(), 0, file.initial().subspan(offset))));
    }
    const Buffer src(backend(), Kind::device, 260 * kKiB);
    EXPECT_TRUE(is_refused(ErrorCode::invalid_argument, "O_DIRECT",
                           [&] { copy_to_file(direct.get(), 0, src.data(), 5000, {}, forcing(plan)); }));
    copy_to_file(direct.get(), 8192, src.data(), src.size(), {}, forcing(plan));
    EXPECT_TRUE(same_bytes(content_of(file.path()), patched(file.initial(), 8192, src.initial())));
  }
}

TEST_P(Contract, BytesPassThroughAPipeAndNoMoreAreTaken) {
  for (const int flags : {0, O_NONBLOCK}) {
    for (const std::optional<Plan>& plan : file_plans()) {
      const Pipe pipe(flags);
      const Buffer src(backend(), Kind::device, kSomeBytes + 1);
      const Buffer dst(backend(), Kind::device, kSomeBytes);
      const Options options = forcing(plan);
      std::thread writer([&] { copy_to_file(pipe.writer.get(), 0, src.data(), src.size(), {}, options); });
      EXPECT_EQ(copy_from_file(dst.data(), pipe.reader.get(), 0, kSomeBytes, {}, options).threads, 1U);
      writer.join();
      EXPECT_TRUE(dst.holds(src.initial().first(kSomeBytes)));
      std::byte last{};
      EXPECT_EQ(read(pipe.reader.get(), &last, 1), 1);
      EXPECT_EQ(last, src.initial().back());
    }
  }
}

TEST_P(Contract, AClosedPipeOrAFullDiskIsAnErrorAndNoSignal) {
  const Buffer src(backend(), Kind::device, kSomeBytes);
  Pipe pipe;
  pipe.reader.reset();
  for (const std::optional<Plan>& plan : file_plans()) {
    EXPECT_EQ(
        moved_before(EPIPE,
                     [&] { copy_to_file(pipe.writer.get(), 0, src.data(), kSomeBytes, {}, forcing(plan)); }),
        0U);
    EXPECT_EQ(moved_before(ENOSPC,
                           [&] { copy_to_file("/dev/full", 0, src.data(), kSomeBytes, {}, forcing(plan)); }),
              0U);
  }
}

TEST_P(Contract, AFileCopyFollowsItsStreamAndIsTimedOnRequest) {
  const auto stream = backend().create_stream(false);
  const TestFile file(kSomeBytes);
  const Buffer memory(backend(), Kind::device, kSomeBytes);
  Options options = planned();
  backend().queue_slow_fill(memory.data(), std::byte{7}, kSomeBytes, stream.get());
  EXPECT_FALSE(copy_to_file(file.missing(), 0, memory.data(), kSomeBytes, stream.get(), options).timing);
  EXPECT_TRUE(same_bytes(content_of(file.missing()), Bytes(kSomeBytes, std::byte{7})));

  options.timed = true;
  backend().queue_slow_fill(memory.data(), std::byte{8}, kSomeBytes, stream.get());
  const Plan plan = copy_from_file(memory.data(), file.path(), 0, kSomeBytes, stream.get(), options);
  backend().synchronize(stream.get());
  EXPECT_TRUE(memory.holds(file.initial()));
  ASSERT_TRUE(plan.timing);
  EXPECT_GT(plan.timing->host_seconds, 0);
  EXPECT_GE(plan.timing->copy_seconds, plan.timing->host_seconds);
}

TEST_P(Contract, AFileCopyNeedsNoRing) {
  Context bare(limited_to({.max_pinned_bytes = 0}));
  const TestFile file(9 * kMiB + 1);
  const Buffer memory(backend(), Kind::device, file.initial().size());
  const Plan plan = copy_from_file(memory.data(), file.path(), 0, memory.size(), {}, {.context = &bare});
  EXPECT_EQ(plan.route, Route::direct);
  EXPECT_EQ(plan.fallback, Fallback::pinned_memory);
  copy_to_file(file.missing(), 0, memory.data(), memory.size(), {}, {.context = &bare});
  EXPECT_TRUE(same_bytes(content_of(file.missing()), file.initial()));
}

TEST_P(Contract, ARefusedFileCopyCreatesNothing) {
  const TestFile file(100);
  const Buffer device(backend(), Kind::device, 100);
  const auto stream = backend().create_stream(false);
  const auto refuses = [&](ErrorCode code, const char* cause, const void* src, std::uint64_t offset = 0,
                           std::size_t bytes = 100, const std::optional<Plan>& plan = std::nullopt) {
    EXPECT_TRUE(is_refused(
        code, cause, [&] { copy_to_file(file.missing(), offset, src, bytes, stream.get(), forcing(plan)); }));
    EXPECT_FALSE(std::filesystem::exists(file.missing())) << cause;
  };
  refuses(ErrorCode::invalid_argument, "null", nullptr);
  refuses(ErrorCode::invalid_argument, "host memory", file.initial().data());
  refuses(ErrorCode::out_of_range, "allocation", device.data(), 0, 1024 * kMiB);
  refuses(ErrorCode::out_of_range, "offset", device.data(), ~std::uint64_t{0});
  refuses(ErrorCode::invalid_argument, "route", device.data(), 0, 100, Plan{.route = Route::registered});
  static_cast<void>(backend().capture(
      stream.get(), [&] { refuses(ErrorCode::invalid_argument, "captured", device.data()); }));
}

TEST_P(Contract, AFileThatCannotBeReadIsNamed) {
  const TestFile file(100);
  const Buffer dst(backend(), Kind::device, 100);
  const auto reading = [&](const auto& source, std::uint64_t offset = 0) {
    return [&, source, offset] { copy_from_file(dst.data(), source, offset, 100, {}, planned()); };
  };
  const Descriptor write_only(file.path(), O_WRONLY);
  const Pipe pipe;
  EXPECT_TRUE(is_refused(ErrorCode::io, "missing/two?lines", reading(file.missing() / "two\nlines")));
  EXPECT_EQ(moved_before(EISDIR, reading(file.path().parent_path())), 0U);
  EXPECT_EQ(moved_before(EBADF, reading(-1)), 0U);
  EXPECT_EQ(moved_before(EBADF, reading(write_only.get())), 0U);
  EXPECT_TRUE(is_refused(ErrorCode::invalid_argument, "no positions", reading(pipe.reader.get(), 1)));
  EXPECT_TRUE(dst.holds(dst.initial()));
}

}  // namespace
}  // namespace xferplan::test
