// The terms and the documents that stand for each topic, and the topics' names.
#include <cunmf/topics.hpp>

#include <algorithm>
#include <cmath>
#include <numeric>
#include <set>
#include <tuple>

#include <fmt/core.h>

#include <cunmf/error.hpp>

#include "api/factors.hpp"
#include "core/dense_views.hpp"
#include "core/excerpt.hpp"
#include "model/orientation.hpp"

namespace cunmf {
namespace {

struct Candidate {
  double score;
  double share;
  Index position;

  // The better comes first.
  bool operator<(const Candidate& other) const {
    return std::tie(other.score, other.share, position) < std::tie(score, share, other.position);
  }
};

// The best few of any number, in no more memory than they need.
class Best {
 public:
  explicit Best(Index count) : count_(count) {}

  void offer(const Candidate& candidate) {
    if (std::ssize(heap_) == count_) {
      if (heap_.empty() || !(candidate < heap_.front())) return;
      std::pop_heap(heap_.begin(), heap_.end());
      heap_.pop_back();
    }
    heap_.push_back(candidate);
    std::push_heap(heap_.begin(), heap_.end());
  }

  std::vector<Candidate> sorted() && {
    std::sort_heap(heap_.begin(), heap_.end());
    return std::move(heap_);
  }

 private:
  Index count_;
  std::vector<Candidate> heap_;
};

using Lists = std::vector<std::vector<Candidate>>;

// A term leads the topic where it scores highest. Another that it would lead is led by its next.
void choose_leaders(Lists& lists) {
  std::vector<std::tuple<double, Index, Index>> claims;  // minus the score, topic, place in list
  for (Index topic = 0; topic < std::ssize(lists); ++topic) {
    for (Index place = 0; place < std::ssize(lists[topic]); ++place) {
      if (const double score = lists[topic][place].score; score > 0) {
        claims.emplace_back(-score, topic, place);
      }
    }
  }
  std::sort(claims.begin(), claims.end());
  std::vector<bool> is_led(lists.size());
  std::set<Index> leaders;
  for (const auto& [score, topic, place] : claims) {
    const auto first = lists[topic].begin();
    if (is_led[topic] || !leaders.insert(first[place].position).second) continue;
    is_led[topic] = true;
    std::rotate(first, first + place, first + place + 1);
  }
}

// H alone decides, so a model's terms are the same in its transforms.
template <class T>
Lists rank_terms(DenseView<const T> H, const std::vector<double>& sums,
                 const TopicOptions& options) {
  const auto share = [&](Index topic, Index term) {
    return sums[topic] > 0 ? H(topic, term) / sums[topic] : 0;
  };
  const auto living = static_cast<double>(H.rows - std::count(sums.begin(), sums.end(), 0.0));
  std::vector<double> total(H.cols);
  for (Index topic = 0; topic < H.rows; ++topic) {
    for (Index term = 0; term < H.cols; ++term) total[term] += share(topic, term);
  }
  constexpr Index possible_leaders = 64;
  const bool by_weight = options.ranking == Ranking::weight;
  Lists lists;
  for (Index topic = 0; topic < H.rows; ++topic) {
    Best best(std::max(options.terms, possible_leaders));
    for (Index term = 0; term < H.cols; ++term) {
      const double p = share(topic, term);
      if (!(p > 0)) continue;
      // Terms that are no commoner here than elsewhere follow the others, by weight.
      const double lift = by_weight ? 1 : p / total[term] * living;
      best.offer({lift > 1 ? p * (std::log(lift) - 1 + 1 / lift) : 0, p, term});
    }
    lists.push_back(std::move(best).sorted());
    // The same candidates for any count, so that a short list is the start of a long one.
    for (Index place = possible_leaders; place < std::ssize(lists.back()); ++place) {
      lists.back()[place].score = 0;
    }
  }
  choose_leaders(lists);
  return lists;
}

double median_length(std::vector<double> lengths) {
  std::erase(lengths, 0.0);
  if (lengths.empty()) return 1;
  const auto middle = lengths.begin() + std::ssize(lengths) / 2;
  std::nth_element(lengths.begin(), middle, lengths.end());
  return *middle;
}

// By share alone, a document of one word would win. So it is multiplied by the amount.
template <class T>
Lists rank_documents(DenseView<const T> W, const std::vector<double>& h_sums, Index count,
                     const std::vector<double>& lengths) {
  const double usual_length = median_length(lengths);
  std::vector<Best> best(W.cols, Best(count));
  for (Index row = 0; row < W.rows && count > 0; ++row) {
    const double fullness = lengths.empty() ? 1 : std::min(lengths[row] / usual_length, 1.0);
    double total = 0;
    for (Index topic = 0; topic < W.cols; ++topic) total += W(row, topic) * h_sums[topic];
    for (Index topic = 0; topic < W.cols; ++topic) {
      const double amount = W(row, topic) * h_sums[topic];
      if (amount > 0) best[topic].offer({amount / total * amount * fullness, amount / total, row});
    }
  }
  Lists lists;
  for (Best& of_topic : best) lists.push_back(std::move(of_topic).sorted());
  return lists;
}

std::vector<Topic::Entry> first_entries(const std::vector<Candidate>& list, Index count) {
  std::vector<Topic::Entry> entries;
  for (Index place = 0; place < std::min(count, std::ssize(list)); ++place) {
    entries.push_back({list[place].position, list[place].share});
  }
  return entries;
}

}  // namespace

template <class T>
std::vector<Topic> topics(DenseView<const T> W, DenseView<const T> H, const TopicOptions& options,
                          const std::vector<double>& lengths) {
  if (options.terms < 0 || options.documents < 0) {
    throw InvalidOption("the numbers of terms and of documents to list cannot be negative");
  }
  if (!lengths.empty() && std::ssize(lengths) != W.rows) {
    throw InvalidInput(
        fmt::format("there are {} lengths for {} documents", lengths.size(), W.rows));
  }
  check_factors(W, H);
  const std::vector<double> w_sums = column_sums(W);
  const std::vector<double> h_sums = column_sums(H.transposed());
  const double whole = std::inner_product(w_sums.begin(), w_sums.end(), h_sums.begin(), 0.0);
  const Lists terms = rank_terms(H, h_sums, options);
  const Lists documents = rank_documents(W, h_sums, options.documents, lengths);
  std::vector<Topic> found(H.rows);
  for (Index j = 0; j < H.rows; ++j) {
    if (!(w_sums[j] * h_sums[j] > 0)) continue;
    found[j] = {w_sums[j] * h_sums[j] / whole, first_entries(terms[j], options.terms),
                first_entries(documents[j], options.documents)};
  }
  return found;
}

template <class T>
std::vector<Topic> topics(const Model<T>& model, const TopicOptions& options) {
  const DenseView<const T> W = amounts_of(model);
  const bool has_lengths = std::ssize(model.document_lengths) == W.rows;
  return topics(W, components_of(model), options,
                has_lengths ? model.document_lengths : std::vector<double>());
}

std::vector<Index> heaviest_first(const std::vector<Topic>& topics) {
  std::vector<Index> order(topics.size());
  std::iota(order.begin(), order.end(), 0);
  std::stable_sort(order.begin(), order.end(),
                   [&](Index a, Index b) { return topics[a].share > topics[b].share; });
  return order;
}

Labels renamed(Labels names, Index k, const std::vector<NewName>& changes) {
  names.resize(k);
  for (const auto& [component, name] : changes) {
    if (component < 0 || component >= k) {
      throw InvalidOption(
          fmt::format("there is no topic {}; they are numbered from 1 to {}", component + 1, k));
    }
    if (!is_utf8(name)) throw InvalidOption(fmt::format("the name {} is not UTF-8", excerpt(name)));
    names[component] = name;
  }
  for (const auto& [component, name] : changes) {
    if (name.empty() || std::count(names.begin(), names.end(), name) < 2) continue;
    throw InvalidOption(fmt::format("two topics would be named {}", excerpt(name)));
  }
  return std::count(names.begin(), names.end(), "") == k ? Labels() : names;
}

// NOLINTBEGIN(bugprone-macro-parentheses)
#define CUNMF_DEFINE(T)                                                                           \
  template std::vector<Topic> topics(DenseView<const T>, DenseView<const T>, const TopicOptions&, \
                                     const std::vector<double>&);                                 \
  template std::vector<Topic> topics(const Model<T>&, const TopicOptions&);
// NOLINTEND(bugprone-macro-parentheses)
CUNMF_DEFINE(float)
CUNMF_DEFINE(double)

}  // namespace cunmf
