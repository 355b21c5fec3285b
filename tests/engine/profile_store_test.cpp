#include "engine/profiles/profile_store.hpp"

#include "tests/planner/errors.hpp"
#include "tests/planner/scratch.hpp"
#include "tests/support/known_profile.hpp"

namespace xferplan::detail {
namespace {

namespace fs = std::filesystem;
using test::ScopedVariable;
using testing::AllOf;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;

const Machine kHere{"Test GPU 80GB", "Test(R) CPU (family 6)", "0000:3B:00.0", "13.0", 16};

template <typename Field, typename Value>
Machine here_but(Field Machine::* field, Value value) {
  Machine machine = kHere;
  machine.*field = value;
  return machine;
}

Profile profile_of(const Machine& machine) {
  ProfileData data = test::known_profile_data();
  data.machine = machine;
  return test::profile_of(std::move(data));
}

class ProfileStore : public testing::Test {
 protected:
  [[nodiscard]] fs::path at(const fs::path& name) const { return root.path() / name; }

  [[nodiscard]] fs::path put(const fs::path& name, const Machine& machine = kHere) const {
    profile_of(machine).save(at(name));
    return at(name);
  }

  test::ScratchFolder root;
  ScopedVariable home{"HOME", at("home").c_str()};
  ScopedVariable user{"XDG_CONFIG_HOME", at("user").c_str()};
  ScopedVariable system{"XDG_CONFIG_DIRS",
                        (at("site").native() + "::relative:" + at("vendor").native()).c_str()};
};

TEST_F(ProfileStore, FindsNothingQuietly) {
  const FoundProfile found = find_profile(kHere);
  EXPECT_FALSE(found.profile);
  EXPECT_THAT(found.notes, IsEmpty());
  EXPECT_TRUE(fs::is_empty(root.path()));
}

TEST_F(ProfileStore, FindsWhatWasInstalled) {
  const fs::path file = profile_of(kHere).install();
  EXPECT_EQ(file, at("user/xferplan/test-gpu-80gb--test-r-cpu-family-6--0000-3b-00-0.toml"));
  const FoundProfile found = find_profile(kHere);
  ASSERT_TRUE(found.profile);
  EXPECT_EQ(found.profile->gpu_model(), kHere.gpu);
  EXPECT_EQ(found.file, file);
  EXPECT_THAT(found.notes, IsEmpty());
}

TEST_F(ProfileStore, InstallsInsideItsFolderWhateverTheMachineIsCalled) {
  const Machine odd{"../../x", std::string(500, 'C'), "", "13.0", 1};
  EXPECT_EQ(profile_of(odd).install().parent_path(), at("user/xferplan"));
  EXPECT_TRUE(find_profile(odd).profile);
}

TEST_F(ProfileStore, UsesTheHomeFolderUnlessXdgNamesAnAbsoluteOne) {
  for (const char* value : {static_cast<const char*>(nullptr), "", "relative"}) {
    const ScopedVariable ignored("XDG_CONFIG_HOME", value);
    EXPECT_EQ(user_profile_path(kHere).parent_path(), at("home/.config/xferplan"));
  }
}

TEST_F(ProfileStore, WithoutAHomeCannotInstallButStillFinds) {
  const ScopedVariable no_user("XDG_CONFIG_HOME", nullptr);
  const ScopedVariable no_home("HOME", nullptr);
  EXPECT_THAT([] { profile_of(kHere).install(); }, test::fails_with(ErrorCode::io, "set HOME"));
  const fs::path file = put("site/xferplan/node.toml");
  EXPECT_EQ(find_profile(kHere).file, file);
}

TEST_F(ProfileStore, PrefersTheUserThenEachSystemFolderInTurn) {
  for (const fs::path folder : {"vendor", "site", "user"}) {
    const fs::path file = put(folder / "xferplan/node.toml");
    EXPECT_EQ(find_profile(kHere).file, file);
  }
}

TEST_F(ProfileStore, PrefersThisGpusOwnProfileToItsTwins) {
  const fs::path twins = profile_of(here_but(&Machine::pci_bus_id, "0000:01:00.0")).install();
  EXPECT_EQ(find_profile(kHere).file, twins);
  EXPECT_THAT(find_profile(kHere).notes, IsEmpty());
  const fs::path own = profile_of(kHere).install();
  EXPECT_EQ(find_profile(kHere).file, own);
}

TEST_F(ProfileStore, NeverUsesAnotherModelEvenUnderThisOnesName) {
  for (const auto field : {&Machine::gpu, &Machine::cpu}) {
    profile_of(here_but(field, "Another")).save(user_profile_path(kHere));
    EXPECT_FALSE(find_profile(kHere).profile);
  }
}

TEST_F(ProfileStore, NotesBrokenFilesAndLooksFurther) {
  root.write("user/xferplan/a.toml", "format = ");
  root.write("user/xferplan/b.toml", "format = 2");
  fs::create_symlink("nowhere", at("user/xferplan/c.toml"));
  root.write("user/xferplan/.#a.toml", "an editor's lock");
  root.write("user/xferplan/notes.txt", "no profile");
  root.write("site/xferplan", "a file where a folder should be");
  const fs::path good = put("vendor/xferplan/node.toml");
  const FoundProfile found = find_profile(kHere);
  EXPECT_EQ(found.file, good);
  EXPECT_THAT(found.notes, ElementsAre(HasSubstr("a.toml"), HasSubstr("upgrade"), HasSubstr("c.toml")));
}

TEST_F(ProfileStore, InACrowdedFolderFindsAProfileByItsNameOrSaysWhatToCallIt) {
  for (int index = 0; index < 100; ++index)
    root.write("user/xferplan/" + std::to_string(index) + ".toml", "");
  const fs::path file = put("user/xferplan/z.toml");
  const FoundProfile missed = find_profile(kHere);
  EXPECT_FALSE(missed.profile);
  EXPECT_THAT(missed.notes, testing::Contains(HasSubstr(user_profile_path(kHere).filename())));
  fs::rename(file, user_profile_path(kHere));
  EXPECT_TRUE(find_profile(kHere).profile);
}

TEST_F(ProfileStore, OutlivesADriverUpdateAndASmallerBudgetAndSaysSo) {
  profile_of(kHere).install();
  const FoundProfile found = find_profile({kHere.gpu, kHere.cpu, kHere.pci_bus_id, "13.1", 2});
  EXPECT_TRUE(found.profile);
  EXPECT_THAT(found.notes, ElementsAre(AllOf(HasSubstr("13.0"), HasSubstr("13.1")),
                                       AllOf(HasSubstr("16 CPUs"), HasSubstr("may use 2"))));
}

TEST(ProfileCaveats, NameAnotherModelButNotMoreCpus) {
  EXPECT_THAT(profile_caveats(kHere, here_but(&Machine::gpu, "G\n2")), ElementsAre(HasSubstr("has G?2")));
  EXPECT_THAT(profile_caveats(kHere, here_but(&Machine::cpu, "C2")), ElementsAre(HasSubstr("has C2")));
  EXPECT_THAT(profile_caveats(kHere, here_but(&Machine::cpus, 64U)), IsEmpty());
}

}  // namespace
}  // namespace xferplan::detail
