// A vector that reads as a number, so that the scalar formulas of kernels/losses.hpp run on
// values that never leave the registers.

HWY_BEFORE_NAMESPACE();
namespace cunmf::cpu::HWY_NAMESPACE {

template <class T>
struct Lanes {
  using Scalar = T;
  Vector<T> vector;

  HWY_ATTR Lanes(Vector<T> given) : vector(given) {}
  HWY_ATTR Lanes(T value) : vector(hn::Set(Tag<T>{}, value)) {}
  HWY_ATTR Lanes(int value) : Lanes(static_cast<T>(value)) {}
  HWY_ATTR Lanes(double value)
    requires(sizeof(T) == 4)
      : Lanes(static_cast<T>(value)) {}

  HWY_ATTR friend Lanes operator+(Lanes a, Lanes b) { return hn::Add(a.vector, b.vector); }
  HWY_ATTR friend Lanes operator-(Lanes a, Lanes b) { return hn::Sub(a.vector, b.vector); }
  HWY_ATTR friend Lanes operator*(Lanes a, Lanes b) { return hn::Mul(a.vector, b.vector); }
  HWY_ATTR friend Lanes operator/(Lanes a, Lanes b) { return hn::Div(a.vector, b.vector); }

  HWY_ATTR friend Lanes larger(Lanes a, Lanes b) {
    // x86 gives the second operand where either is NaN.
    if constexpr (HWY_ARCH_X86 && HWY_TARGET <= HWY_SSSE3) return hn::Max(b.vector, a.vector);
    return hn::IfThenElse(hn::Lt(a.vector, b.vector), b.vector, a.vector);
  }

  HWY_ATTR friend Lanes smaller(Lanes a, Lanes b) {
    if constexpr (HWY_ARCH_X86 && HWY_TARGET <= HWY_SSSE3) return hn::Min(b.vector, a.vector);
    return hn::IfThenElse(hn::Lt(b.vector, a.vector), b.vector, a.vector);
  }

  HWY_ATTR friend Lanes if_positive(Lanes condition, Lanes yes, Lanes no) {
    return hn::IfThenElse(hn::Gt(condition.vector, hn::Zero(Tag<T>{})), yes.vector, no.vector);
  }

  HWY_ATTR friend bool any_positive(Lanes value) {
    return !hn::AllFalse(Tag<T>{}, hn::Gt(value.vector, hn::Zero(Tag<T>{})));
  }

  HWY_ATTR friend Lanes square_root(Lanes value) { return hn::Sqrt(value.vector); }

  HWY_ATTR friend Lanes unless_missing(Lanes v, Lanes term) {
    return hn::IfThenElseZero(hn::Eq(v.vector, v.vector), term.vector);
  }
};

template <class T, std::size_t terms>
HWY_INLINE Lanes<T> polynomial(Lanes<T> x, const std::array<T, terms>& highest_first) {
  Vector<T> sum = hn::Set(Tag<T>{}, highest_first[0]);
  CUNMF_UNROLL
  for (std::size_t i = 1; i < terms; ++i) {
    sum = hn::MulAdd(sum, x.vector, hn::Set(Tag<T>{}, highest_first[i]));
  }
  return sum;
}

// Of a normal number; at zero it is finite, as the scalar one is. This takes about
// half the instructions of Highway's, which also serves denormals. Both series are minimax fits.
template <class T>
HWY_ATTR Lanes<T> logarithm(Lanes<T> x) {
  using Bits = hwy::MakeUnsigned<T>;
  constexpr int fraction_bits = std::numeric_limits<T>::digits - 1;
  constexpr auto root_half = std::bit_cast<Bits>(std::numbers::sqrt2_v<T> / 2);
  // Adding to this number's bits adds to its value.
  constexpr auto counter = static_cast<T>(Bits{1} << fraction_bits);
  const Tag<T> d;
  const Tag<Bits> bits;

  // x = 2^exponent · (1 + f), with 1 + f between √½ and √2.
  const auto shifted =
      hn::Add(hn::BitCast(bits, x.vector), hn::Set(bits, std::bit_cast<Bits>(T{1}) - root_half));
  const auto biased =
      hn::Or(hn::ShiftRight<fraction_bits>(shifted), hn::Set(bits, std::bit_cast<Bits>(counter)));
  const auto fraction = hn::And(shifted, hn::Set(bits, (Bits{1} << fraction_bits) - 1));
  const Lanes<T> exponent =
      Lanes<T>(hn::BitCast(d, biased)) - (counter + std::numeric_limits<T>::max_exponent - 1);
  const Lanes<T> f = Lanes<T>(hn::BitCast(d, hn::Add(fraction, hn::Set(bits, root_half)))) - 1;
  if constexpr (sizeof(T) == 4) {
    // Good to 1.9e-7 of log(1 + f).
    constexpr std::array series{-0.100823812F, 0.161805004F, -0.172432229F, 0.199068829F,
                                -0.249712288F, 0.333347142F, -0.500003219F};
    return f * f * polynomial(f, series) + (exponent * std::numbers::ln2_v<T> + f);
  } else {
    // log(1 + f) = 2 · artanh(s), good to 2e-18 of it.
    constexpr std::array series{
        0.14795956721129291, 0.15314049552094383, 0.18183564378854214, 0.2222219857186234,
        0.28571428742403926, 0.39999999999414587, 0.6666666666666734,  2.0};
    const Lanes<T> s = f / (f + 2);
    return s * polynomial(s * s, series) + exponent * std::numbers::ln2_v<T>;
  }
}

// Zero stays zero, and NaN stays NaN.
template <class T>
HWY_ATTR Lanes<T> raised(Lanes<T> base, T exponent) {
  const Tag<T> d;
  Lanes<T> power = 0;
  if (std::abs(exponent) == T{0.5}) {
    power = hn::Sqrt(base.vector);
    if (exponent < 0) power = 1 / power;
  } else {
    power = hn::Exp(d, (exponent * logarithm(base)).vector);
  }
  return hn::IfThenElse(hn::Gt(base.vector, hn::Zero(d)), power.vector, base.vector);
}

template <class T>
HWY_FLATTEN HWY_NOINLINE void take_powers(T* values, int count, T exponent) {
  const Tag<T> d;
  for (int i = 0; i < count; i += lanes<T>) {
    hn::StoreU(raised<T>(hn::LoadU(d, values + i), exponent).vector, d, values + i);
  }
}

}  // namespace cunmf::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
