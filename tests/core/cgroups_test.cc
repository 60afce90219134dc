#include "reel/core/internal/cgroups.h"

#include <omp.h>

#include "reel/core/internal/threads.h"
#include "reel/tests/environment.h"
#include "reel/tests/support.h"

namespace reel {
namespace {

using internal::Cgroups;
using internal::kUnlimited;

// A machine with 1,024,000 bytes free, in a scratch folder.
class CgroupsTest : public ::testing::Test {
 protected:
  CgroupsTest() {
    Write("proc/meminfo", "MemTotal: 9000 kB\nMemAvailable: 900 kB\nSwapFree: 100 kB");
  }

  void Write(const std::string& name, std::string_view contents) const {
    std::filesystem::create_directories(std::filesystem::path(root_.Path(name)).parent_path());
    root_.Write(name, contents);
  }

  void JoinVersion2(const std::string& group) const {
    Write("proc/self/cgroup", "0::" + group + "\n");
    Write("proc/self/mountinfo",
          "22 1 8:1 / / rw shared:1 - ext4 /dev/sda1 rw\n"
          "30 22 0:26 / /sys/fs/cgroup rw,nosuid shared:4 master:2 - cgroup2 cgroup2 rw\n");
  }

  // The mounts show the groups from `top` down.
  void JoinVersion1(const std::string& group, const std::string& top) const {
    Write("proc/self/cgroup", "5:cpu,cpuacct:" + group + "\n4:memory:" + group +
                                  "\n3:cpuset:" + group + "\n1:name=systemd:/other\n0::/other\n");
    std::string mounts;
    for (const std::string name : {"cpu,cpuacct", "memory", "cpuset"}) {
      for (const std::string& part : {"30 22 0:26 " + top, " /sys/fs/cgroup/" + name,
                                      " rw - cgroup cgroup rw," + name + "\n"})
        mounts += part;
    }
    Write("proc/self/mountinfo", mounts);
  }

  Cgroups Read() const { return Cgroups(root_.Path("")); }

 private:
  ScratchDirectory root_;
};

TEST_F(CgroupsTest, WithoutAnyOnlyTheMachineLimits) {
  EXPECT_EQ(Read().FreeMemory(), 1'024'000);
  EXPECT_EQ(Read().Cpu().quota, kUnlimited);
  EXPECT_EQ(Read().Cpu().cpuset, kUnlimited);
}

TEST_F(CgroupsTest, AContainerOfVersion2IsAtTheTop) {
  JoinVersion2("/");
  Write("sys/fs/cgroup/cpu.max", "150000 100000\n");
  Write("sys/fs/cgroup/cpuset.cpus.effective", "0-3,8,10-11\n");
  Write("sys/fs/cgroup/memory.max", "5000\n");
  Write("sys/fs/cgroup/memory.stat", "anon 1000\nfile 3000\nshmem 200\nanon_thp 7\n");
  EXPECT_EQ(Read().Cpu().quota, 1.5);
  EXPECT_EQ(Read().Cpu().cpuset, 7);
  EXPECT_EQ(Read().FreeMemory(), 3800);
}

TEST_F(CgroupsTest, TheTightestAncestorCountsAndNoSiblingDoes) {
  JoinVersion2("/slurm/job:7/task_0");
  const std::string job = "sys/fs/cgroup/slurm/job:7/";
  Write(job + "task_0/memory.max", "max\n");
  Write(job + "task_0/cpu.max", "max 100000\n");
  Write(job + "task_0/cpuset.cpus.effective", "\n");
  Write(job + "task_1/memory.max", "1\n");
  Write(job + "task_1/cpu.max", "1000 100000\n");
  EXPECT_EQ(Read().FreeMemory(), 1'024'000);
  EXPECT_EQ(Read().Cpu().quota, kUnlimited);
  EXPECT_EQ(Read().Cpu().cpuset, kUnlimited);

  Write(job + "memory.max", "8000\n");
  Write(job + "memory.stat", "anon 1000\n");
  Write(job + "cpu.max", "400000 100000\n");
  Write(job + "cpuset.cpus.effective", "4-9\n");
  EXPECT_EQ(Read().FreeMemory(), 7000);
  EXPECT_EQ(Read().Cpu().quota, 4);
  EXPECT_EQ(Read().Cpu().cpuset, 6);

  // A higher limit leaves less, if others have used it up.
  Write("sys/fs/cgroup/slurm/memory.max", "20000\n");
  Write("sys/fs/cgroup/slurm/memory.stat", "anon 19500\n");
  Write("sys/fs/cgroup/slurm/cpu.max", "100000 50000\n");
  EXPECT_EQ(Read().FreeMemory(), 500);
  EXPECT_EQ(Read().Cpu().quota, 2);
}

TEST_F(CgroupsTest, Version1HasATreeForEachController) {
  JoinVersion1("/slurm/job_7", "/");
  Write("sys/fs/cgroup/memory/slurm/job_7/memory.limit_in_bytes", "9223372036854771712\n");
  Write("sys/fs/cgroup/memory/slurm/memory.limit_in_bytes", "6000\n");
  Write("sys/fs/cgroup/memory/slurm/memory.stat", "rss 1\nshmem 2\ntotal_rss 900\ntotal_shmem 100");
  Write("sys/fs/cgroup/memory/other/memory.limit_in_bytes", "1\n");
  Write("sys/fs/cgroup/cpu,cpuacct/slurm/job_7/cpu.cfs_quota_us", "-1\n");
  Write("sys/fs/cgroup/cpu,cpuacct/slurm/job_7/cpu.cfs_period_us", "100000\n");
  Write("sys/fs/cgroup/cpuset/slurm/job_7/cpuset.effective_cpus", "2,3\n");
  EXPECT_EQ(Read().FreeMemory(), 5000);
  EXPECT_EQ(Read().Cpu().quota, kUnlimited);
  EXPECT_EQ(Read().Cpu().cpuset, 2);
}

TEST_F(CgroupsTest, AContainerOfVersion1SeesOnlyItsOwnGroup) {
  JoinVersion1(R"(/pods/a\x2db)", R"(/pods/a\134x2db)");
  Write("sys/fs/cgroup/cpu,cpuacct/cpu.cfs_quota_us", "200000\n");
  Write("sys/fs/cgroup/cpu,cpuacct/cpu.cfs_period_us", "100000\n");
  Write("sys/fs/cgroup/memory/memory.stat", "hierarchical_memory_limit 4000\ntotal_rss 5000\n");
  EXPECT_EQ(Read().Cpu().quota, 2);
  EXPECT_EQ(Read().FreeMemory(), 0);
}

TEST_F(CgroupsTest, WhatMakesNoSenseIsNoLimit) {
  JoinVersion2("/../elsewhere");
  Write("sys/fs/cgroup/memory.max", "1\n");
  EXPECT_EQ(Read().FreeMemory(), 1'024'000);
  JoinVersion2("/");
  Write("sys/fs/cgroup/memory.max", "much\n");
  Write("sys/fs/cgroup/cpu.max", "5 0\n");
  Write("sys/fs/cgroup/cpuset.cpus.effective", "-,x\n");
  EXPECT_EQ(Read().FreeMemory(), 1'024'000);
  EXPECT_EQ(Read().Cpu().quota, kUnlimited);
  EXPECT_EQ(Read().Cpu().cpuset, kUnlimited);
}

TEST(CoresTest, AreTheFewestThatAnyLimitLeaves) {
  EXPECT_EQ(internal::CoresWithin(64, {}), 64);
  EXPECT_EQ(internal::CoresWithin(64, {.quota = 2}), 2);
  EXPECT_EQ(internal::CoresWithin(64, {.quota = 2.5}), 3);
  EXPECT_EQ(internal::CoresWithin(64, {.quota = 0.1}), 1);
  EXPECT_EQ(internal::CoresWithin(64, {.cpuset = 6, .quota = 8}), 6);
  EXPECT_EQ(internal::CoresWithin(4, {.cpuset = 6, .quota = 8}), 4);
}

TEST(CoresTest, RanksDivideWhatTheyHaveInCommon) {
  // Unbound, bound to cores of their own, and bound in pairs to a socket.
  EXPECT_EQ(internal::CoresWithin(16, {}, {.processes = 4, .neighbours = 4}), 4);
  EXPECT_EQ(internal::CoresWithin(4, {.cpuset = 4}, {.processes = 4, .neighbours = 1}), 4);
  EXPECT_EQ(internal::CoresWithin(8, {}, {.processes = 4, .neighbours = 2}), 4);
  EXPECT_EQ(internal::CoresWithin(16, {.quota = 8}, {.processes = 4, .neighbours = 1}), 2);
  EXPECT_EQ(internal::CoresWithin(2, {}, {.processes = 4, .neighbours = 4}), 1);
}

TEST(CoresTest, OnlyOpenMpsVariableGivesMoreThreadsThanCores) {
  const int outer = omp_get_max_threads();
  const int many = internal::UsableCores() + 3;
  omp_set_num_threads(many);
  {
    const VariableScope unset("OMP_NUM_THREADS", "");
    EXPECT_EQ(Context().Describe(), Context({.threads = internal::UsableCores()}).Describe());
    const VariableScope set("OMP_NUM_THREADS", std::to_string(many));
    EXPECT_EQ(internal::DefaultThreads(), many);
  }
  omp_set_num_threads(outer);
}

}  // namespace
}  // namespace reel
