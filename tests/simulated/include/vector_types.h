// The simulated device's stand-in for CUDA's vector types.
#pragma once

#include <memory_access.h>

namespace simulated {

// A copy to or from memory is one access, which must be aligned to its size as hardware demands.
template <class Words>
struct alignas(sizeof(Words)) Vector : Words {
  Vector() = default;
  explicit Vector(const Words& words) : Words(words) {}
  SIMULATED_INSTRUCTION Vector(const Vector& other) : Words(other.words()) {}

  // NOLINTNEXTLINE(bugprone-unhandled-self-assignment)
  SIMULATED_INSTRUCTION Vector& operator=(const Vector& other) {
    if (is_local()) {
      Words::operator=(other.words());
    } else {
      store<Words>(this, other.words());
    }
    return *this;
  }

 private:
  // Only a variable has a size that the compiler knows. Left unchecked, it can stay in registers.
  [[nodiscard]] SIMULATED_INSTRUCTION bool is_local() const {
    return __builtin_object_size(this, 2) != 0;
  }

  [[nodiscard]] SIMULATED_INSTRUCTION Words words() const {
    return is_local() ? Words(*this) : load<Words>(this, Operation::read);
  }
};

// What load and store move for a scalar or a vector.
template <class T>
struct PlainOf {
  using type = T;
};

template <class Words>
struct PlainOf<Vector<Words>> {
  using type = Words;
};

template <class T>
using Plain = typename PlainOf<T>::type;

template <class T>
struct Two {
  T x, y;
};

template <class T>
struct Four {
  T x, y, z, w;
};

}  // namespace simulated

struct uint3 {
  unsigned x, y, z;
};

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
