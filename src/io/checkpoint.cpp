// A record is one file: a line with its format and checksum, then its bytes. The checksum exposes a
// write that was cut short, so nothing needs to be renamed, locked or synced.
#include <cunmf/checkpoint.hpp>

#include <cerrno>
#include <fstream>
#include <sstream>
#include <system_error>

#include <fmt/core.h>
#include <zlib.h>

#include <cunmf/error.hpp>

#include "io/output.hpp"

namespace cunmf {
namespace {

namespace fs = std::filesystem;

constexpr int checkpoint_format = 1;

std::string heading_of(std::string_view record) {
  return fmt::format("cunmf checkpoint {} {:08x}", checkpoint_format,
                     crc32_z(0, reinterpret_cast<const Bytef*>(record.data()), record.size()));
}

fs::path file_of(const fs::path& folder, const std::string& name) {
  return folder / (name + ".fit");
}

}  // namespace

void CheckpointFolder::keep(const std::string& name, std::string_view record) {
  const fs::path path = file_of(folder_, name);
  std::error_code error;
  if (!record.empty()) {
    fs::create_directories(folder_, error);
    std::ofstream file(path, std::ios::binary);
    file << heading_of(record) << '\n' << record;
    file.close();
    if (file) {
      used_.insert(path);
      return;
    }
    failure_ = fmt::format("cannot write to {}: {}", folder_.string(),
                           error ? error.message() : std::generic_category().message(errno));
  }
  fs::remove(path, error);
}

std::string CheckpointFolder::find(const std::string& name) {
  const fs::path path = file_of(folder_, name);
  std::ifstream file(path, std::ios::binary);
  std::string heading;
  if (!std::getline(file, heading)) return {};
  std::string program;
  std::string kind;
  int format = 0;
  std::istringstream(heading) >> program >> kind >> format;
  if (program == "cunmf" && format > checkpoint_format) {
    throw InvalidInput(fmt::format(
        "{} is a checkpoint of format {}, and this release reads up to {}; upgrade cunmf",
        path.string(), format, checkpoint_format));
  }
  used_.insert(path);
  std::ostringstream content;
  content << file.rdbuf();
  std::string record = std::move(content).str();
  return heading == heading_of(record) ? record : std::string();
}

void CheckpointFolder::check_writable() const {
  io::check_writable(folder_);
}

void CheckpointFolder::discard() {
  std::error_code ignored;
  for (const fs::path& path : used_) fs::remove(path, ignored);
  if (!used_.empty()) fs::remove(folder_, ignored);
  used_.clear();
}

}  // namespace cunmf
