// The keywords `checkpoint` and `verbose`, as a journal.
#include <optional>
#include <utility>

#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>

#include <cunmf/checkpoint.hpp>
#include <cunmf/survey.hpp>

#include "python/arrays.hpp"

namespace cunmf::python {
namespace {

// The listener is a cunmf._feedback.Listener.
class PythonJournal : public Journal {
 public:
  PythonJournal(const std::optional<std::filesystem::path>& folder, nb::object listener)
      : listener_(std::move(listener)) {
    if (folder) folder_.emplace(*folder).check_writable();
  }

  void fit_finished(const FinishedFit& fit) override {
    if (!fit.is_resumed) tell("fit_finished", fit.k, fit.restart, fit.iterations, fit.loss);
  }

  void rank_finished(const RankSurvey& so_far) override {
    tell("rank_finished", RankScore(so_far.scores.back()));
  }

  void keep(const std::string& name, std::string_view record) override {
    if (!folder_ || !folder_->failure().empty()) return;
    folder_->keep(name, record);
    if (!folder_->failure().empty()) tell("cannot_keep", folder_->failure());
  }

  std::string find(const std::string& name) override { return folder_ ? folder_->find(name) : ""; }

 private:
  template <class... Values>
  void tell(const char* event, Values&&... values) const {
    const nb::gil_scoped_acquire gil;
    listener_.attr(event)(std::forward<Values>(values)...);
  }

  std::optional<CheckpointFolder> folder_;
  nb::object listener_;
};

}  // namespace

void bind_journal(nb::module_& module) {
  nb::class_<PythonJournal>(module, "Journal")
      .def(nb::init<const std::optional<std::filesystem::path>&, nb::object>(),
           nb::arg("folder").none(), nb::arg("listener"));
  module.def(
      "use_journal", [](Options& options, PythonJournal& journal) { options.journal = &journal; },
      nb::keep_alive<1, 2>());
}

}  // namespace cunmf::python
