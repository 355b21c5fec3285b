#include <iterator>
#include <type_traits>

#include "cli/doctor/findings.hpp"
#include "cli/doctor/host_facts.hpp"
#include "cli/doctor/link_rates.hpp"
#include "cli/doctor/pcie_link.hpp"
#include "tests/cli/cli_fixture.hpp"

namespace xferplan::test {
namespace {

using cli::Status;
using cli::System;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;

/// The `system` that `xferplan doctor --json` printed on a real machine.
System recorded(const std::string& name) {
  std::ifstream file(XFERPLAN_SOURCE_DIR "/tests/cli/systems/" + name + ".json");
  const FlatJson json = Outcome{.out = {std::istreambuf_iterator<char>(file), {}}, .err = ""}.json();
  System system;
  cli::for_each_fact(system, [&]<typename Value>(const std::string& key, cli::Fact<Value>& fact) {
    // The recordings are older than some facts.
    const std::string text = json.contains('/' + key) ? json.at('/' + key) : "null";
    if (text == "null") return;
    if constexpr (std::is_same_v<Value, std::string>) {
      fact = text;
    } else {
      std::istringstream(text) >> std::boolalpha >> fact.emplace();
    }
  });
  return system;
}

Words checks_with(Status status, const System& system) {
  Words checks;
  for (const auto& [check, verdict] : cli::diagnose(system)) {
    EXPECT_NE(verdict.evidence, "") << check;
    EXPECT_EQ(verdict.remedy.empty(), verdict.status != Status::problem) << check;
    if (verdict.status == status) checks.emplace_back(check);
  }
  return checks;
}

/// Evidence and remedy.
std::string words_of(const std::string& check, const System& system) {
  for (const auto& [name, verdict] : cli::diagnose(system)) {
    if (name == check) return verdict.evidence + " | " + verdict.remedy;
  }
  return "";
}

TEST(DoctorOnRecordings, FindsNothingOnASoundMachine) {
  const System system = recorded("h200");
  EXPECT_EQ(checks_with(Status::ok, system).size(), 10);
  EXPECT_THAT(words_of("bandwidth", system), HasSubstr("of the link's 63 GB/s"));
}

TEST(DoctorOnRecordings, NoticesASlowerHostOfTheSameModel) {
  const System system = recorded("h200-slow-host");
  EXPECT_THAT(checks_with(Status::problem, system), ElementsAre("profile"));
  EXPECT_THAT(words_of("profile", system),
              HasSubstr("uploads reach 41.5 GB/s, and the profile says 52 GB/s"));
}

TEST(DoctorOnRecordings, TellsAMissingGpuFromAHiddenOne) {
  for (const auto& [name, text] :
       {std::pair{"no-driver", "the PCI bus has no NVIDIA GPU"}, {"h200-hidden", "CUDA_VISIBLE_DEVICES"}}) {
    const System system = recorded(name);
    EXPECT_THAT(checks_with(Status::problem, system), ElementsAre("driver"));
    EXPECT_THAT(checks_with(Status::unknown, system),
                ElementsAre("link", "bandwidth", "both-ways", "numa", "pinning", "profile"));
    EXPECT_THAT(words_of("driver", system), HasSubstr(text));
  }
}

/// A made-up change to the recorded H200, and the one check that it should move.
struct Variant {
  void (*change)(System&);
  const char* check;
  const char* text;
};

void expect_only(Status status, std::initializer_list<Variant> variants) {
  for (const auto& [change, check, text] : variants) {
    System system = recorded("h200");
    change(system);
    EXPECT_THAT(checks_with(status, system), ElementsAre(check)) << text;
    EXPECT_THAT(words_of(check, system), HasSubstr(text));
  }
}

/// As if the machine had always been that much slower.
void scale_rates(System& s, double factor) {
  for (auto* rate : {&s.up_rate, &s.down_rate, &s.up_rate_beside_down, &s.down_rate_beside_up,
                     &s.profile_up_rate, &s.profile_down_rate}) {
    **rate *= factor;
  }
}

void set_link(System& s, unsigned generation, unsigned width, unsigned slot_generation) {
  s.link_generation = generation;
  s.link_width = width;
  s.slot_generation = slot_generation;
  scale_rates(s, width / 16.0 / (1U << (5 - generation)));
}

TEST(DoctorOnVariants, NamesEachFaultAlone) {
  expect_only(Status::problem,
              {{[](System& s) { set_link(s, 5, 8, 5); }, "link", "x8 under load carries 31.5 GB/s"},
               {[](System& s) { set_link(s, 5, 4, 5); }, "link", "a slot with 16 lanes"},
               {[](System& s) { set_link(s, 4, 16, 4); }, "link", "the slot offers no more than PCIe 4"},
               {[](System& s) { set_link(s, 3, 16, 5); }, "link", "power saving"},
               {[](System& s) { scale_rates(s, 0.5); }, "bandwidth", "PCIe switch"},
               {[](System& s) { s.up_rate_beside_down = 5e9; }, "both-ways", "keep downloads away"},
               {[](System& s) { s.down_rate_beside_up = 5e9; }, "both-ways", "keep uploads away"},
               {[](System& s) { s.numa_nodes = 2, s.gpu_node = 1, s.allowed_cpus_on_gpu_node = 0; }, "numa",
                "--cpunodebind=1"},
               {[](System& s) { s.cpus_within_quota = 2; }, "cpus", "quota allows 2 of this process's 16"},
               {[](System& s) { s.allowed_cpus = s.cpus_within_quota = 1; }, "cpus", "bound to 1 of the 16"},
               {[](System& s) { s.huge_pages = "never"; }, "huge-pages", "write madvise"},
               {[](System& s) { s.process_may_use_huge_pages = false; }, "huge-pages", "PR_SET_THP_DISABLE"},
               {[](System& s) { s.max_pinned_bytes = 0; }, "pinning", "XFERPLAN_MAX_PINNED allows 0 B"},
               {[](System& s) { s.pin_error = "refused; retry", s.lockable_bytes = 65536; }, "pinning",
                "limit of 64 KiB: refused | raise it with 'ulimit"},
               {[](System& s) { s.disabled = true; }, "settings", "XFERPLAN_DISABLE is set"},
               {[](System& s) { s.max_threads = 2; }, "settings", "2 threads on 16 CPUs"},
               {[](System& s) { s.profile_file.reset(); }, "profile", "has none"},
               {[](System& s) { s.cuda = "13.1"; }, "profile", "CUDA 13.0, and this machine has 13.1 |"},
               {[](System& s) { s.profile_gpu = "Another"; }, "profile", "the GPU Another"},
               {[](System& s) { s.profile_cpus = 4; }, "profile", "measured with 4 CPUs"},
               {[](System& s) { s.profile_up_rate = 25e9; }, "profile", "the profile says 25 GB/s"},
               {[](System& s) { s.profile_down_rate = 90e9; }, "profile", "pinned downloads reach"}});
}

TEST(DoctorOnVariants, AdvisesCalibratingForMissingCurvesButNotForSkippedOnes) {
  expect_only(Status::problem, {{[](System& s) { s.profile_missing_paths = "rows, pack"; }, "profile",
                                 "no curves for rows, pack, so the routes that need them are left out or "
                                 "estimated, and a new calibration would gain | run 'xferplan calibrate'"}});
  System system = recorded("h200");
  system.profile_skipped_curves = 2;
  EXPECT_THAT(checks_with(Status::problem, system), IsEmpty());
  EXPECT_THAT(words_of("profile", system), HasSubstr("skips 2 curves"));
}

TEST(DoctorOnVariants, CallsWhatItCannotReadUnknown) {
  expect_only(Status::unknown,
              {{[](System& s) { s.gpu_generation.reset(); }, "link", "what the GPU can do"},
               {[](System& s) { s.numa_nodes = 2, s.gpu_node.reset(); }, "numa", "does not say"},
               {[](System& s) { s.numa_nodes.reset(), s.allowed_cpus_on_gpu_node.reset(); }, "numa", "sysfs"},
               {[](System& s) { s.cpus_within_quota.reset(); }, "cpus", "no cgroup"},
               {[](System& s) { s.huge_pages.reset(); }, "huge-pages", "sysfs"}});
}

TEST(DoctorOnVariants, DoesNotBlameALinkThatIsHiddenIdleOrBypassed) {
  System hidden = recorded("h200");
  hidden.link_generation = hidden.link_width = std::nullopt;
  System bypassed = recorded("h200");
  bypassed.link_width = 1;
  System idle = recorded("h200");
  idle.link_generation = 1;
  idle.up_rate = idle.down_rate = idle.up_rate_beside_down = idle.down_rate_beside_up = std::nullopt;
  for (const System& system : {hidden, bypassed, idle}) {
    EXPECT_THAT(checks_with(Status::problem, system), IsEmpty());
    EXPECT_THAT(checks_with(Status::unknown, system), testing::IsSupersetOf({"link", "bandwidth"}));
  }
}

TEST(DoctorOnVariants, LeavesHarmlessLimitsAlone) {
  System system = recorded("h200");
  system.lockable_bytes = 65536;
  system.cpus_within_quota = system.max_threads = 14;
  system.numa_nodes = 2;
  EXPECT_THAT(checks_with(Status::problem, system), IsEmpty());
}

TEST(DoctorReading, ReadsAMadeUpProcAndSys) {
  const ScratchFolder root;
  System system{};
  system.gpu_node = 1;
  cli::read_host(root.path(), {0, 1, 2, 3}, system);
  EXPECT_FALSE(system.gpus_on_bus || system.numa_nodes || system.allowed_cpus_on_gpu_node ||
               system.cpus_within_quota || system.huge_pages || system.kernel_module);

  const std::string gpu = "sys/bus/pci/devices/0000:c1:00.0/";
  const std::string huge = "sys/kernel/mm/transparent_hugepage/";
  for (const auto& [file, text] : std::map<std::string, std::string>{
           {gpu + "vendor", "0x10de"},
           {gpu + "class", "0x030200"},
           {gpu + "current_link_speed", "2.5 GT/s PCIe"},
           {gpu + "current_link_width", "8"},
           {gpu + "max_link_speed", "Unknown"},
           {gpu + "max_link_width", "255"},
           {"sys/bus/pci/devices/0000:c1:00.1/vendor", "0x10de"},
           {"sys/bus/pci/devices/0000:c1:00.1/class", "0x040300"},
           {"sys/devices/system/node/online", "0-1"},
           {"sys/devices/system/node/node0/cpulist", "0-3"},
           {"sys/devices/system/node/node1/cpulist", "4-7"},
           {huge + "enabled", "[always] madvise never"},
           {huge + "hugepages-2048kB/enabled", "always inherit madvise [never]"},
           {"proc/self/status", "Name:\tjob\nTHP_enabled:\t0"},
           {"proc/self/cgroup", "0::/"},
           {"proc/self/mountinfo", "30 22 0:26 / /sys/fs/cgroup rw - cgroup2 cgroup2 rw"},
           {"sys/fs/cgroup/cpu.max", "200000 100000"}}) {
    root.write(file, text + '\n');
  }
  cli::read_host(root.path(), {0, 1, 2, 3}, system);
  cli::read_link(root.path(), "0000:C1:00.0", system);
  EXPECT_EQ(system.gpus_on_bus, 1U);
  EXPECT_EQ(system.numa_nodes, 2U);
  EXPECT_EQ(system.allowed_cpus_on_gpu_node, 0U);
  EXPECT_EQ(system.cpus_within_quota, 2U);
  EXPECT_EQ(system.huge_pages, "never");
  EXPECT_EQ(system.process_may_use_huge_pages, false);
  EXPECT_EQ(system.link_generation, 1U);
  EXPECT_EQ(system.link_width, 8U);
  EXPECT_FALSE(system.gpu_generation || system.gpu_width);
}

TEST(DoctorReading, CountsOnlyTheCopiesThatOverlapTheOtherDirection) {
  const cli::FinishTimes finished{{1, 2, 3, 4}, {4, 5, 6, 7}};
  EXPECT_DOUBLE_EQ(cli::copies_per_second(finished, 0), 1);
  EXPECT_DOUBLE_EQ(cli::copies_per_second(finished, 1), 0.25);
  EXPECT_DOUBLE_EQ(cli::copies_per_second({{1, 2}, {10, 11}}, 1), 0.1);
}

using CliDoctor = CliTest;

TEST_F(CliDoctor, MeasuresTheGpuAndReadsItsProfile) {
  set_variable("XFERPLAN_PROFILE", save_known("mine.toml"));
  const FlatJson result = json({"doctor", "--device", "1"});
  EXPECT_THAT(result.column("/findings", "check"),
              ElementsAre("driver", "link", "bandwidth", "both-ways", "numa", "cpus", "huge-pages", "pinning",
                          "settings", "profile"));
  EXPECT_EQ(result.at("/findings/7/status"), "ok");
  EXPECT_EQ(result.at("/findings/7/remedy"), "null");
  EXPECT_GT(result.number("/system/down_rate_beside_up"), 0);
  EXPECT_NEAR(result.number("/system/profile_up_rate"), 49.3e9, 0.1e9);
  expect_refusal({"doctor", "--device", "7"}, cli::kExitNoGpu, "no GPU 7");
}

TEST_F(CliDoctor, ListsThePathsThatACalibrationWouldAdd) {
  detail::ProfileData data = polling_profile_data();
  set_variable("XFERPLAN_PROFILE", path("old.toml"));
  const auto missing = [&] {
    profile_of(data).save(path("old.toml"));
    return json({"doctor"}).at("/system/profile_missing_paths");
  };
  EXPECT_EQ(missing(), "null");
  std::erase_if(data.curves, [](const auto& curve) {
    return curve.first.path == detail::Path::wake || curve.first.path == detail::Path::rows;
  });
  EXPECT_EQ(missing(), "wake, rows");
  data = Profile::load(XFERPLAN_SOURCE_DIR "/tests/release/format1.toml").data();
  EXPECT_EQ(missing(), "polled, polled_rows, polled_batch, polled_wake, cuda_wake");
}

TEST_F(CliDoctor, AndShowMentionCurvesOfALaterRelease) {
  std::ifstream known(save_known("known.toml"));
  std::string text{std::istreambuf_iterator<char>(known), {}};
  text.replace(text.find("both_ways"), 9, "teleport");
  folder.write("later.toml", text);
  EXPECT_THAT(run({"show", "--profile", path("later.toml")}).err, HasSubstr("skips 1 curve that"));
  EXPECT_EQ(run({"show", "--profile", path("known.toml")}).err, "");
  set_variable("XFERPLAN_PROFILE", path("later.toml"));
  EXPECT_THAT(json({"doctor"}).at("/findings/9/evidence"), HasSubstr("skips 1 curve that"));
}

TEST_F(CliDoctor, ReportsFailuresAsFindings) {
  gpus->fail({.call = Call::pin});
  FlatJson result = json({"doctor"});
  EXPECT_EQ(result.at("/findings/2/status"), "unknown");
  EXPECT_THAT(result.at("/findings/7/evidence"), HasSubstr("could not be pinned"));
  EXPECT_THAT(result.at("/findings/9/evidence"), HasSubstr("has none"));

  gpus->fail({.call = Call::queue_copy, .after = 5});
  folder.write("user/xferplan/cut.toml", "format = 1\n");
  result = json({"doctor"});
  EXPECT_EQ(result.at("/findings/0/status"), "problem");
  EXPECT_THAT(result.at("/findings/9/evidence"), HasSubstr("cut.toml"));

  gpus->go_missing(ErrorCode::no_driver);
  set_variable("XFERPLAN_PROFILE", path("absent\x1b.toml"));
  const Outcome outcome = run({"doctor"});
  EXPECT_EQ(outcome.status, 0);
  EXPECT_THAT(outcome.out, testing::AllOf(HasSubstr("PROBLEM  driver"), HasSubstr("Remedy: "),
                                          HasSubstr("unknown  link"), HasSubstr("absent?.toml")));
}

}  // namespace
}  // namespace xferplan::test
