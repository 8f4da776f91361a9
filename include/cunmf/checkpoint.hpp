// Finished fits kept on disk, so that a call that was killed can resume. Link cunmf::io.
#pragma once

#include <filesystem>
#include <set>
#include <string>
#include <string_view>

#include <cunmf/export.hpp>
#include <cunmf/journal.hpp>

namespace cunmf {

/// For Options::journal. Any number of jobs and processes may share a folder. It is made when there
/// is something to keep.
class CUNMF_API CheckpointFolder : public Journal {
 public:
  explicit CheckpointFolder(std::filesystem::path folder) : folder_(std::move(folder)) {}

  void keep(const std::string& name, std::string_view record) override;
  /// A damaged record counts as none. One in a later release's format is refused.
  std::string find(const std::string& name) override;

  /// Throws WriteError if nothing could be kept there.
  void check_writable() const;
  /// Why a record could not be kept, as on a full disk. That does not stop the call.
  [[nodiscard]] const std::string& failure() const { return failure_; }
  /// Removes the records that this object has kept or found, and the folder if that empties it.
  void discard();

  [[nodiscard]] const std::filesystem::path& folder() const { return folder_; }

 private:
  std::filesystem::path folder_;
  std::set<std::filesystem::path> used_;
  std::string failure_;
};

}  // namespace cunmf
