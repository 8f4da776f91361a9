// The simulated device's stand-in for CUDA's vector types.
#pragma once

#include <cstdint>

namespace simulated {

// Ends the running kernel with a fault.
[[noreturn]] void trap(const char* what);

inline void check_alignment(const void* pointer, unsigned bytes) {
  auto address = reinterpret_cast<std::uintptr_t>(pointer);
  asm("" : "+r"(address));  // or the compiler would take the type's word for it
  if (address % bytes != 0) trap("a misaligned vector access");
}

// Every copy checks that it is aligned to its size, as hardware demands.
template <class Words>
struct alignas(sizeof(Words)) Vector : Words {
  Vector() = default;
  explicit Vector(const Words& words) : Words(words) {}
  __attribute__((no_sanitize("alignment"))) Vector(const Vector& other) { *this = other; }
  // NOLINTNEXTLINE(bugprone-unhandled-self-assignment)
  __attribute__((no_sanitize("alignment"))) Vector& operator=(const Vector& other) {
    check_alignment(&other, sizeof other);
    check_alignment(this, sizeof other);
    Words::operator=(other);
    return *this;
  }
};

template <class T>
struct Two {
  T x, y;
};

template <class T>
struct Four {
  T x, y, z, w;
};

}  // namespace simulated

using int2 = simulated::Vector<simulated::Two<int>>;
using uint2 = simulated::Vector<simulated::Two<unsigned>>;
using float2 = simulated::Vector<simulated::Two<float>>;
using double2 = simulated::Vector<simulated::Two<double>>;
using int4 = simulated::Vector<simulated::Four<int>>;
using uint4 = simulated::Vector<simulated::Four<unsigned>>;
using float4 = simulated::Vector<simulated::Four<float>>;

inline int2 make_int2(int x, int y) {
  return int2({x, y});
}

inline uint2 make_uint2(unsigned x, unsigned y) {
  return uint2({x, y});
}

inline float2 make_float2(float x, float y) {
  return float2({x, y});
}

inline double2 make_double2(double x, double y) {
  return double2({x, y});
}

inline int4 make_int4(int x, int y, int z, int w) {
  return int4({x, y, z, w});
}

inline uint4 make_uint4(unsigned x, unsigned y, unsigned z, unsigned w) {
  return uint4({x, y, z, w});
}

inline float4 make_float4(float x, float y, float z, float w) {
  return float4({x, y, z, w});
}
