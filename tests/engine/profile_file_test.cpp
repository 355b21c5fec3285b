#include <sys/resource.h>
#include <sys/stat.h>

#include <atomic>
#include <csignal>
#include <iterator>
#include <thread>

#include <xferplan/profile.hpp>

#include "base/units.hpp"
#include "planner/profile/profile_toml.hpp"
#include "tests/planner/errors.hpp"
#include "tests/planner/scratch.hpp"
#include "tests/support/known_profile.hpp"

namespace xferplan::detail {
namespace {

namespace fs = std::filesystem;
using test::fails_with;

Profile profile_of_gpu(const std::string& gpu) {
  ProfileData data = test::known_profile_data();
  data.machine.gpu = gpu;
  return test::profile_of(std::move(data));
}

class ProfileFile : public testing::Test {
 protected:
  [[nodiscard]] auto entry_count() const { return std::distance(fs::directory_iterator(folder.path()), {}); }

  test::ScratchFolder folder;
  fs::path file = folder.path() / "profile.toml";
  Profile first = profile_of_gpu("first");
  Profile second = profile_of_gpu("second");
};

TEST_F(ProfileFile, LoadsWhatWasSavedInANewFolder) {
  const fs::path nested = folder.path() / "new folder" / "ü" / "p.toml";
  first.save(nested);
  EXPECT_EQ(format_profile(Profile::load(nested).data()), format_profile(first.data()));
}

TEST_F(ProfileFile, AReaderSeesOnlyWholeProfilesWhileTwoWritersRace) {
  first.save(file);
  std::atomic<int> writing = 2;
  const auto write = [&](const Profile& profile) {
    for (int round = 0; round < 10; ++round) profile.save(file);
    --writing;
  };
  const std::jthread one(write, first);
  const std::jthread other(write, second);
  do {
    EXPECT_THAT(Profile::load(file).gpu_model(), testing::AnyOf("first", "second"));
  } while (writing > 0);
  EXPECT_EQ(entry_count(), 1);
}

TEST_F(ProfileFile, AFailedWriteLeavesTheOldProfileAndNothingElse) {
  first.save(file);
  rlimit original{};
  ASSERT_EQ(::getrlimit(RLIMIT_FSIZE, &original), 0);
  const rlimit tight{.rlim_cur = 512, .rlim_max = original.rlim_max};
  const auto save_on_a_full_disk = [&] {
    const auto handler = std::signal(SIGXFSZ, SIG_DFL);  // Which ends the process.
    const std::shared_ptr<void> restore(nullptr, [&](void*) {
      ::setrlimit(RLIMIT_FSIZE, &original);
      std::signal(SIGXFSZ, handler);
    });
    ::setrlimit(RLIMIT_FSIZE, &tight);
    second.save(file);
  };
  EXPECT_THAT(save_on_a_full_disk, fails_with(ErrorCode::io, "cannot write"));
  EXPECT_EQ(Profile::load(file).gpu_model(), "first");
  EXPECT_EQ(entry_count(), 1);
}

TEST_F(ProfileFile, SavingThroughALinkReplacesItsTarget) {
  first.save(file);
  const fs::path link = folder.path() / "link.toml";
  fs::create_symlink("profile.toml", link);
  second.save(link);
  EXPECT_TRUE(fs::is_symlink(link));
  EXPECT_EQ(Profile::load(file).gpu_model(), "second");
}

TEST_F(ProfileFile, OthersMayReadItAsTheUmaskAllows) {
  const mode_t original = ::umask(022);
  first.save(file);
  ::umask(original);
  EXPECT_EQ(fs::status(file).permissions(), fs::perms{0644});
}

TEST_F(ProfileFile, RefusesWhatIsNoRegularFileAndLeavesIt) {
  const fs::path pipe = folder.path() / "pipe";
  ASSERT_EQ(::mkfifo(pipe.c_str(), 0600), 0);
  for (const fs::path& path : {pipe, folder.path(), folder.path() / "absent" / "", fs::path()}) {
    EXPECT_THAT([&] { first.save(path); }, fails_with(ErrorCode::io, "not a regular file")) << path;
    EXPECT_THAT([&] { return Profile::load(path); }, fails_with(ErrorCode::io, path.native())) << path;
  }
  EXPECT_TRUE(fs::is_fifo(pipe));
  EXPECT_EQ(entry_count(), 1);
}

TEST_F(ProfileFile, NamesTheFileAndTheCause) {
  const auto load = [&] { return Profile::load(file); };
  EXPECT_THAT(load, fails_with(ErrorCode::io, "profile.toml: No such file"));
  folder.write("profile.toml", "");
  EXPECT_THAT(load, fails_with(ErrorCode::bad_profile, "profile.toml: it is empty"));
  EXPECT_THAT([&] { first.save(file / "p.toml"); }, fails_with(ErrorCode::io, "Not a directory"));
  fs::resize_file(file, kGiB);
  EXPECT_THAT(load, fails_with(ErrorCode::bad_profile, "over the limit"));
}

}  // namespace
}  // namespace xferplan::detail
