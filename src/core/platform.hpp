// What cunmf asks of the operating system beyond POSIX. Only platform.cpp knows that it is Linux.
#pragma once

#include <cstddef>
#include <string>
#include <vector>

namespace cunmf {

// The bytes that this process can still take, under the limits of the machine, of its control
// group and of `ulimit`. The page cache counts as available, and swap does not.
std::size_t available_memory();

// The processors' worth of time that the control group allows, as `docker --cpus` sets it.
// Infinite where there is no quota.
double cpu_quota();

// The same two for tests, with /proc and /sys taken from below `root`.
std::size_t available_memory(const std::string& root);
double cpu_quota(const std::string& root);

inline constexpr int most_cpus = 8192;

// The processors that the calling thread may run on, in order. Empty if the system does not say.
std::vector<int> thread_affinity();
void set_thread_affinity(const std::vector<int>& cpus);

void prefer_huge_pages(void* block, std::size_t bytes);

// Writes an open file's changed pages to the device, and promises nothing after a crash.
void write_back(int descriptor);

// The path of the loaded library that holds an address, or empty.
std::string library_that_holds(const void* address);

}  // namespace cunmf
