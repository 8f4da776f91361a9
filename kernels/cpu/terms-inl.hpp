// The loss's terms, a vector of entries at a time.

HWY_BEFORE_NAMESPACE();
namespace cunmf::cpu::HWY_NAMESPACE {

template <class Type, bool divergence, class T>
class Terms {
 public:
  HWY_INLINE explicit Terms(const TermOptions<T>& options)
      : beta_(static_cast<T>(options.loss.beta())), floors_(options.floors) {}

  // Adds the entries' divergence to the running sum.
  template <bool background = false>
  HWY_INLINE EntryTerms<Lanes<T>> take(Lanes<T> v, Lanes<T> y) {
    const EntryTerms<Lanes<T>> entry =
        entry_terms<Type>(v, y, beta_, floors_, divergence, background);
    if constexpr (divergence) sum_ = sum_ + entry.divergence;
    return entry;
  }

  [[nodiscard]] HWY_INLINE double sum() const { return divergence ? lane_sum<T>(sum_.vector) : 0; }

 private:
  T beta_;
  Floors<T> floors_;
  Lanes<T> sum_ = 0;
};

// Calls Kernel<Type, divergence, T>::run(job) for the job's loss.
template <template <class, bool, class> class Kernel, class T, class Job>
double run_for_loss(const Job& job) {
  return job.options.loss.visit([&]<class Type>(Type) {
    return job.options.divergence ? Kernel<Type, true, T>::run(job)
                                  : Kernel<Type, false, T>::run(job);
  });
}

// `count` is a multiple of the lanes. The denominator's weights replace y.
template <class T>
struct EntryRun {
  const T* v;
  T* y;
  T* numerator;
  int count;
  const TermOptions<T>& options;
};

template <class Type, bool divergence, class T>
struct RunOfTerms {
  HWY_FLATTEN static double run(const EntryRun<T>& job) {
    if constexpr (Type::background != Background::none) {
      if (job.options.background) return put<true>(job);
    }
    return put<false>(job);
  }

  template <bool background>
  HWY_INLINE static double put(const EntryRun<T> job) {
    const Tag<T> d;
    Terms<Type, divergence, T> terms(job.options);
    for (int i = 0; i < job.count; i += lanes<T>) {
      const EntryTerms<Lanes<T>> entry =
          terms.template take<background>(hn::Load(d, job.v + i), hn::Load(d, job.y + i));
      hn::Store(entry.numerator.vector, d, job.numerator + i);
      hn::Store(entry.denominator.vector, d, job.y + i);
    }
    return terms.sum();
  }
};

}  // namespace cunmf::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
