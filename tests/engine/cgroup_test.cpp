#include "engine/host/cgroup.hpp"

#include <gtest/gtest.h>

#include "tests/planner/scratch.hpp"

namespace xferplan::detail {
namespace {

/// A made-up /proc and /sys, for a process whose affinity holds 16 CPUs.
class Cgroup : public testing::Test {
 protected:
  void join(const std::string& groups, const std::string& mounts) const {
    root.write("proc/self/cgroup", groups);
    root.write("proc/self/mountinfo", "22 1 8:1 / / rw,relatime shared:1 - ext4 /dev/sda1 rw\n" + mounts);
  }

  void join_version2(const std::string& group, const std::string& mounted_group = "/") const {
    join("0::" + group + "\n", "30 22 0:26 " + mounted_group + " /sys/fs/cgroup rw - cgroup2 cgroup2 rw\n");
  }

  void set(const std::string& file, const std::string& text) const {
    root.write("sys/fs/cgroup/" + file, text + "\n");
  }

  [[nodiscard]] unsigned budget() const { return cpu_budget(16, root.path()); }

  test::ScratchFolder root;
};

TEST_F(Cgroup, WithoutOneTheAffinityDecides) {
  EXPECT_EQ(budget(), 16);
  join("0::/job\n", "");
  EXPECT_EQ(budget(), 16);
}

TEST_F(Cgroup, AQuotaCountsInWholeCpusFromOneToTheAffinity) {
  join_version2("/");
  for (const auto& [quota, cpus] : {std::pair{"400000 100000", 4},
                                    {"250000 100000", 2},
                                    {"150000 50000", 3},
                                    {"10000 100000", 1},
                                    {"429496729600000 100000", 16},
                                    {"max 100000", 16},
                                    {"100000 0", 16},
                                    {"", 16}}) {
    set("cpu.max", quota);
    EXPECT_EQ(budget(), cpus) << quota;
  }
}

TEST_F(Cgroup, TheTightestAncestorDecides) {
  join_version2("/slurm/job:7/step");
  set("slurm/cpu.max", "800000 100000");
  set("slurm/job:7/cpu.max", "300000 100000");
  set("slurm/job:7/step/cpu.max", "max 100000");
  set("slurm/other/cpu.max", "100000 100000");
  EXPECT_EQ(budget(), 3);
}

TEST_F(Cgroup, AContainerSeesItsGroupAtTheTopOfTheMount) {
  join_version2(R"(/my\x2dpods/a b/inner)", R"(/my\134x2dpods/a\040b)");
  set("cpu.max", "600000 100000");
  EXPECT_EQ(budget(), 6);
  set("inner/cpu.max", "500000 100000");
  EXPECT_EQ(budget(), 5);
}

TEST_F(Cgroup, AGroupOutsideTheMountIsNotFollowed) {
  join_version2("/../elsewhere");
  set("cpu.max", "max 100000");
  set("../elsewhere/cpu.max", "100000 100000");
  EXPECT_EQ(budget(), 16);
}

TEST_F(Cgroup, Version1WinsWhereItHoldsTheCpuController) {
  join("0::/job\n5:cpuset:/job\n4:cpu,cpuacct:/job\n",
       "30 22 0:26 / /sys/fs/cgroup/unified rw - cgroup2 cgroup2 rw\n"
       "31 22 0:27 / /sys/fs/cgroup/cpuset rw shared:9 - cgroup cgroup rw,cpuset\n"
       "32 22 0:28 / /sys/fs/cgroup/cpu,cpuacct rw shared:10 - cgroup cgroup rw,cpu,cpuacct\n");
  set("unified/job/cpu.max", "100000 100000");
  set("cpu,cpuacct/job/cpu.cfs_period_us", "100000");
  set("cpu,cpuacct/job/cpu.cfs_quota_us", "-1");
  EXPECT_EQ(budget(), 16);
  set("cpu,cpuacct/job/cpu.cfs_quota_us", "700000");
  EXPECT_EQ(budget(), 7);
}

}  // namespace
}  // namespace xferplan::detail
