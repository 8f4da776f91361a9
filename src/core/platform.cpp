#include "core/platform.hpp"

#include <dlfcn.h>
#include <fcntl.h>
#include <sched.h>
#include <sys/mman.h>
#include <sys/resource.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <fstream>
#include <limits>
#include <optional>
#include <sstream>

namespace cunmf {
namespace {

using Words = std::vector<std::string>;

std::vector<Words> read_lines(const std::string& path, char separator = ' ') {
  std::vector<Words> lines;
  std::ifstream file(path);
  for (std::string line; std::getline(file, line);) {
    Words& words = lines.emplace_back();
    std::istringstream stream(line);
    for (std::string word; std::getline(stream, word, separator);) words.push_back(word);
  }
  return lines;
}

// The number at a place on a file's first line. None for "max" or -1, which mean no limit.
std::optional<double> number_in(const std::string& path, int place = 0) {
  std::ifstream file(path);
  double number = -1;
  for (int at = 0; at <= place; ++at) file >> number;
  return file && number >= 0 ? std::optional(number) : std::nullopt;
}

// In a file whose lines begin with a name and a number.
std::optional<double> number_named(const std::string& path, const std::string& name) {
  std::ifstream file(path);
  for (std::string word; file >> word;) {
    if (double number = 0; word == name && file >> number) return number;
  }
  return {};
}

bool lists(const std::string& with_commas, const std::string& name) {
  return ("," + with_commas + ",").find("," + name + ",") != std::string::npos;
}

// The folders of this process's control group and of those above it, whose limits all apply.
// `controller` names a hierarchy of version 1, and is empty for that of version 2.
Words group_folders(const std::string& root, const std::string& controller) {
  std::string group;
  for (const Words& line : read_lines(root + "/proc/self/cgroup", ':')) {
    if (line.size() < 3 || !lists(line[1], controller)) continue;
    group = line[2];
    for (std::size_t part = 3; part < line.size(); ++part) group += ":" + line[part];
  }
  Words folders;
  for (const Words& mount : read_lines(root + "/proc/self/mountinfo")) {
    if (mount.size() < 10) continue;
    const std::string& type = mount[mount.size() - 3];
    if (controller.empty() ? type != "cgroup2"
                           : type != "cgroup" || !lists(mount.back(), controller)) {
      continue;
    }
    // A container sees only the part of the hierarchy below `top`.
    const std::string top = mount[3] == "/" ? "" : mount[3];
    if (!(group + "/").starts_with(top + "/")) continue;
    const std::string mount_point = root + mount[4];
    folders.push_back(mount_point);
    for (std::string below = group.substr(top.size()); below.size() > 1;
         below.resize(below.rfind('/'))) {
      folders.push_back(mount_point + below);
    }
  }
  return folders;
}

struct MemoryFiles {
  const char* controller;
  const char* limit;
  const char* used;
  std::array<const char*, 2> page_cache;
};

constexpr std::array memory_files{
    MemoryFiles{"", "/memory.max", "/memory.current", {"active_file", "inactive_file"}},
    MemoryFiles{"memory",
                "/memory.limit_in_bytes",
                "/memory.usage_in_bytes",
                {"total_active_file", "total_inactive_file"}}};

double room_in_group(const std::string& folder, const MemoryFiles& files) {
  const std::optional<double> limit = number_in(folder + files.limit);
  if (!limit) return HUGE_VAL;
  double used = number_in(folder + files.used).value_or(0);
  for (const char* name : files.page_cache) {
    used -= number_named(folder + "/memory.stat", name).value_or(0);
  }
  return *limit - std::max(used, 0.0);
}

double room_under_ulimit(const std::string& root, decltype(RLIMIT_AS) resource, const char* used) {
  rlimit limit{};
  if (getrlimit(resource, &limit) != 0 || limit.rlim_cur == RLIM_INFINITY) return HUGE_VAL;
  return static_cast<double>(limit.rlim_cur) -
         1024 * number_named(root + "/proc/self/status", used).value_or(0);
}

// One cpu_set_t holds only 1,024, and the kernel refuses a set that is smaller than its own.
using CpuSets = std::array<cpu_set_t, most_cpus / CPU_SETSIZE>;

}  // namespace

std::size_t available_memory(const std::string& root) {
  double room = 1024 * number_named(root + "/proc/meminfo", "MemAvailable:").value_or(HUGE_VAL);
  room = std::min({room, room_under_ulimit(root, RLIMIT_AS, "VmSize:"),
                   room_under_ulimit(root, RLIMIT_DATA, "VmData:")});
  for (const MemoryFiles& files : memory_files) {
    for (const std::string& folder : group_folders(root, files.controller)) {
      room = std::min(room, room_in_group(folder, files));
    }
  }
  constexpr auto most = static_cast<double>(std::numeric_limits<std::size_t>::max()) / 4;
  return static_cast<std::size_t>(std::clamp(room, 0.0, most));
}

std::size_t available_memory() {
  return available_memory("");
}

double cpu_quota(const std::string& root) {
  double quota = HUGE_VAL;
  const auto limit = [&](std::optional<double> time, std::optional<double> period) {
    if (time && period > 0) quota = std::min(quota, *time / *period);
  };
  for (const std::string& folder : group_folders(root, "")) {
    limit(number_in(folder + "/cpu.max"), number_in(folder + "/cpu.max", 1));
  }
  for (const std::string& folder : group_folders(root, "cpu")) {
    limit(number_in(folder + "/cpu.cfs_quota_us"), number_in(folder + "/cpu.cfs_period_us"));
  }
  return quota;
}

// Reading it takes longer than a small transform.
double cpu_quota() {
  static const double quota = cpu_quota("");
  return quota;
}

std::vector<int> thread_affinity() {
  CpuSets sets{};
  std::vector<int> cpus;
  if (sched_getaffinity(0, sizeof sets, sets.data()) != 0) return cpus;
  const std::size_t count = CPU_COUNT_S(sizeof sets, sets.data());
  for (int cpu = 0; cpus.size() < count; ++cpu) {
    if (CPU_ISSET_S(cpu, sizeof sets, sets.data())) cpus.push_back(cpu);
  }
  return cpus;
}

void set_thread_affinity(const std::vector<int>& cpus) {
  CpuSets sets{};
  for (const int cpu : cpus) CPU_SET_S(cpu, sizeof sets, sets.data());
  sched_setaffinity(0, sizeof sets, sets.data());
}

void prefer_huge_pages(void* block, std::size_t bytes) {
  madvise(block, bytes, MADV_HUGEPAGE);
}

void write_back(int descriptor) {
  sync_file_range(descriptor, 0, 0, SYNC_FILE_RANGE_WRITE | SYNC_FILE_RANGE_WAIT_AFTER);
}

std::string library_that_holds(const void* address) {
  Dl_info info{};
  return dladdr(address, &info) != 0 && info.dli_fname != nullptr ? info.dli_fname : "";
}

}  // namespace cunmf
