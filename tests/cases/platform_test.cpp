// Limits of the machine and of control groups, read from copies of /proc and /sys.
#include "core/platform.hpp"

#include <sys/resource.h>

#include <cmath>

#include "tests/io/scratch.hpp"

namespace cunmf {
namespace {

class Limits : public io::Scratch {
 protected:
  void SetUp() override {
    Scratch::SetUp();
    write("proc/meminfo", "MemTotal: 4000 kB\nMemFree: 10 kB\nMemAvailable:    1000 kB\n");
  }

  void join_version_2(const std::string& group) {
    write("proc/self/cgroup", "0::" + group + "\n");
    write("proc/self/mountinfo",
          "22 1 8:1 / / rw - ext4 /dev/sda1 rw\n"
          "35 22 0:30 / /sys/fs/cgroup rw,nosuid shared:9 - cgroup2 cgroup2 rw,nsdelegate\n");
  }
};

TEST_F(Limits, WithNoGroupAreTheMachines) {
  EXPECT_EQ(available_memory(root), 1'024'000);
  EXPECT_EQ(cpu_quota(root), HUGE_VAL);
}

TEST_F(Limits, OfEveryGroupAboveApply) {
  join_version_2("/jobs/a:1/step");
  write("sys/fs/cgroup/jobs/a:1/step/cpu.max", "max 100000\n");
  write("sys/fs/cgroup/jobs/a:1/step/memory.max", "max\n");
  EXPECT_EQ(cpu_quota(root), HUGE_VAL);
  EXPECT_EQ(available_memory(root), 1'024'000);

  write("sys/fs/cgroup/jobs/a:1/cpu.max", "125000 50000\n");
  write("sys/fs/cgroup/jobs/cpu.max", "800000 100000\n");
  write("sys/fs/cgroup/jobs/a:1/memory.max", "9000\n");
  write("sys/fs/cgroup/jobs/a:1/memory.current", "8000\n");
  write("sys/fs/cgroup/jobs/a:1/memory.stat",
        "anon 2000\nfile 6000\nshmem 1000\ninactive_file 3000\nactive_file 2000\n");
  EXPECT_EQ(cpu_quota(root), 2.5);
  EXPECT_EQ(available_memory(root), 6000);

  write("sys/fs/cgroup/jobs/memory.max", "9000\n");
  write("sys/fs/cgroup/jobs/memory.current", "9001\n");
  EXPECT_EQ(available_memory(root), 0);
}

TEST_F(Limits, OfAContainerWithItsOwnNamespace) {
  join_version_2("/");
  write("sys/fs/cgroup/cpu.max", "200000 100000\n");
  EXPECT_EQ(cpu_quota(root), 2);
}

TEST_F(Limits, OfAContainerUnderVersion1) {
  write("proc/self/cgroup",
        "5:cpuset:/other\n4:cpu,cpuacct:/docker/f00\n3:memory:/docker/f00/inner\n0::/\n");
  write("proc/self/mountinfo",
        "40 30 0:33 /other /cg/cpuset ro - cgroup cgroup rw,cpuset\n"
        "41 30 0:34 /docker/f00 /cg/cpu,cpuacct ro master:7 - cgroup cgroup rw,cpu,cpuacct\n"
        "42 30 0:35 /docker/f00 /cg/memory ro - cgroup cgroup rw,memory\n");
  write("cg/cpu,cpuacct/cpu.cfs_period_us", "100000\n");
  write("cg/cpu,cpuacct/cpu.cfs_quota_us", "-1\n");
  write("cg/memory/memory.limit_in_bytes", "9223372036854771712\n");
  EXPECT_EQ(cpu_quota(root), HUGE_VAL);
  EXPECT_EQ(available_memory(root), 1'024'000);

  write("cg/cpu,cpuacct/cpu.cfs_quota_us", "50000\n");
  write("cg/memory/inner/memory.limit_in_bytes", "9000\n");
  write("cg/memory/inner/memory.usage_in_bytes", "8000\n");
  write("cg/memory/inner/memory.stat",
        "inactive_file 1\ntotal_inactive_file 3000\ntotal_active_file 500\n");
  EXPECT_EQ(cpu_quota(root), 0.5);
  EXPECT_EQ(available_memory(root), 4500);
}

TEST_F(Limits, OfUlimitLeaveWhatIsNotMapped) {
  // Above what a sanitizer maps, so that this process goes on working.
  constexpr rlim_t limit = rlim_t{1} << 50U;
  rlimit before{};
  ASSERT_EQ(getrlimit(RLIMIT_AS, &before), 0);
  const rlimit lowered{limit, before.rlim_max};
  if (rlimit now{}; setrlimit(RLIMIT_AS, &lowered) != 0 || getrlimit(RLIMIT_AS, &now) != 0 ||
                    now.rlim_cur != limit) {
    GTEST_SKIP() << "the limit on addresses cannot be set here";
  }
  write("proc/self/status", "Name:\tx\nVmSize:\t" + std::to_string(limit / 1024 - 7) + " kB\n");
  EXPECT_EQ(available_memory(root), 7 * 1024);
  setrlimit(RLIMIT_AS, &before);
}

}  // namespace
}  // namespace cunmf
