// The loss's terms over a run of entries. Logarithms and powers get passes of their own, so that
// the shared scalar formulas in between vectorise.

HWY_BEFORE_NAMESPACE();
namespace cunmf::cpu::HWY_NAMESPACE {

// A function of its own, because g++ does not vectorise a simd loop that declares a struct.
template <LossKind kind, bool divergence, bool background, class T>
HWY_INLINE void put_terms(T v, T y, T power, T special, T beta, T* numerator, T* denominator,
                          T* loss) {
  EntryTerms<T> entry = entry_terms<kind>(v, y, power, special, beta);
  if constexpr (background) entry = beyond_background<kind>(entry, y);
  *numerator = entry.numerator;
  *denominator = entry.denominator;
  if constexpr (divergence) *loss = entry.divergence;
}

template <LossKind kind, bool divergence, bool background, class T>
double terms_of(const T* HWY_RESTRICT v, T* HWY_RESTRICT y, T* HWY_RESTRICT numerator, int count,
                const TermOptions<T>& options) {
  const Floors<T> floors = options.floors;
  const T beta = options.beta;
  constexpr bool general = kind == LossKind::general;
  constexpr bool has_special = divergence && kind != LossKind::frobenius;
  HWY_ALIGN T powers[general ? max_terms : 1];
  HWY_ALIGN T specials[divergence ? max_terms : 1];

  if constexpr (general || has_special) {
#pragma omp simd
    for (int i = 0; i < count; ++i) {
      const T data = larger(v[i], floors.data);
      const T model = larger(y[i], floors.model);
      if constexpr (general) powers[i] = model;
      if constexpr (has_special) specials[i] = general ? data : logarithm_argument(data, model);
    }
  }
  if constexpr (general) take_powers(powers, count, beta - 1);
  if constexpr (has_special && general) take_powers(specials, count, beta);
  if constexpr (has_special && !general) take_logarithms(specials, count);

#pragma omp simd
  for (int i = 0; i < count; ++i) {
    const T model = larger(y[i], floors.model);
    const T power = general ? powers[i] : 0;
    const T special = has_special ? specials[i] : 0;
    put_terms<kind, divergence, background>(larger(v[i], floors.data), model, power, special, beta,
                                            numerator + i, y + i, specials + (divergence ? i : 0));
  }
  return divergence ? sum_of(specials, count) : 0;
}

template <LossKind kind, class T>
double terms_of_kind(const T* v, T* y, T* numerator, int count, const TermOptions<T>& options) {
  if constexpr (kind == LossKind::frobenius || kind == LossKind::kullback_leibler) {
    if (options.background) {
      return options.divergence ? terms_of<kind, true, true>(v, y, numerator, count, options)
                                : terms_of<kind, false, true>(v, y, numerator, count, options);
    }
  }
  return options.divergence ? terms_of<kind, true, false>(v, y, numerator, count, options)
                            : terms_of<kind, false, false>(v, y, numerator, count, options);
}

template <class T>
double terms(const T* v, T* y, T* numerator, int count, const TermOptions<T>& options) {
  switch (loss_kind(options.beta)) {
    case LossKind::frobenius:
      return terms_of_kind<LossKind::frobenius>(v, y, numerator, count, options);
    case LossKind::kullback_leibler:
      return terms_of_kind<LossKind::kullback_leibler>(v, y, numerator, count, options);
    case LossKind::itakura_saito:
      return terms_of_kind<LossKind::itakura_saito>(v, y, numerator, count, options);
    case LossKind::general:
      break;
  }
  return terms_of_kind<LossKind::general>(v, y, numerator, count, options);
}

}  // namespace cunmf::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
