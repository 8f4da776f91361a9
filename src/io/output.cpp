// A new folder is written under another name and renamed. An existing one may hold the user's own
// files, or be a working directory or a mount point, so it stays where it is, and its files change
// together in this way:
//
//   1. .cunmf-writing/new gets the new files, and .cunmf-writing/old hard links to the old.
//   2. Each name becomes a symbolic link into .cunmf-writing/current, which points to old.
//   3. One rename points current to new.
//   4. The files behind the links are moved over them.
//
// The next writer finishes step 4 for one that was killed.
#include "io/output.hpp"

#include <algorithm>
#include <cerrno>
#include <cstdlib>
#include <set>

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/file.h>
#include <unistd.h>

namespace cunmf::io {
namespace {

namespace fs = std::filesystem;

constexpr const char* work_name = ".cunmf-writing";

[[noreturn]] void throw_errno() {
  throw std::system_error(errno, std::generic_category());
}

template <class Action>
void writing_to(const fs::path& path, Action action) {
  try {
    action();
  } catch (const std::system_error& error) {
    throw WriteError(fmt::format("cannot write {}: {}", path.string(), error.code().message()));
  }
}

class Descriptor {
 public:
  Descriptor(const fs::path& path, int flags) : fd_(::open(path.c_str(), flags | O_CLOEXEC, 0666)) {
    if (fd_ < 0) throw_errno();
  }
  Descriptor(const Descriptor&) = delete;
  Descriptor& operator=(const Descriptor&) = delete;
  ~Descriptor() { ::close(fd_); }

  void write(std::string_view bytes, const Cancelled& cancelled) const {
    constexpr std::size_t block = std::size_t{1} << 24;
    while (!bytes.empty()) {
      if (cancelled && cancelled()) throw std::system_error(ECANCELED, std::generic_category());
      const ssize_t written = ::write(fd_, bytes.data(), std::min(bytes.size(), block));
      if (written < 0 && errno != EINTR) throw_errno();
      bytes.remove_prefix(std::max<ssize_t>(written, 0));
      // Block by block, so that no single wait keeps Ctrl-C waiting.
      if (written == block) sync();
    }
  }

  void sync() const {
    if (::fsync(fd_) != 0 && errno != EINVAL) throw_errno();
  }

  /// Held until the descriptor closes. Some network file systems have no locks, and go without.
  void lock() const { ::flock(fd_, LOCK_EX); }

 private:
  int fd_;
};

class Temporary {
 public:
  explicit Temporary(fs::path path) : path_(std::move(path)) { fs::remove_all(path_); }
  Temporary(const Temporary&) = delete;
  Temporary& operator=(const Temporary&) = delete;
  ~Temporary() {
    std::error_code ignored;
    fs::remove_all(path_, ignored);
  }

  [[nodiscard]] const fs::path& path() const { return path_; }

 private:
  fs::path path_;
};

void sync_folder(const fs::path& folder) {
  Descriptor(folder, O_RDONLY).sync();
}

void write_file(const fs::path& path, const std::vector<std::string_view>& pieces,
                const Cancelled& cancelled) {
  const Descriptor file(path, O_WRONLY | O_CREAT | O_EXCL);
  for (const std::string_view piece : pieces) file.write(piece, cancelled);
  file.sync();
}

void write_folder(const fs::path& folder, const std::vector<FileContent>& files,
                  const Cancelled& cancelled) {
  fs::create_directory(folder);
  for (const FileContent& file : files) write_file(folder / file.name, file.pieces, cancelled);
  sync_folder(folder);
}

fs::path resolved(const fs::path& path) {
  const fs::path full = fs::weakly_canonical(fs::absolute(path));
  return full.has_filename() ? full : full.parent_path();
}

fs::path private_name() {
  return fmt::format("{}-{}", work_name, ::getpid());
}

fs::path link_target(const fs::path& name) {
  return fs::path(work_name) / "current" / name;
}

// Step 4, which also undoes step 2 if step 3 never came.
void settle(const fs::path& folder) {
  if (!fs::exists(folder / work_name)) return;
  const std::vector<fs::path> entries(fs::directory_iterator(folder), {});
  for (const fs::path& entry : entries) {
    const fs::path target = link_target(entry.filename());
    if (!fs::is_symlink(entry) || fs::read_symlink(entry) != target) continue;
    if (fs::exists(folder / target)) {
      fs::rename(folder / target, entry);
    } else {
      fs::remove(entry);
    }
  }
  sync_folder(folder);
  fs::remove_all(folder / work_name);
}

void switch_files(const fs::path& folder, const std::vector<FileContent>& files,
                  const std::vector<std::string>& old_names, const Cancelled& cancelled) {
  const fs::path work = folder / work_name;
  const auto point = [&](const fs::path& link, const fs::path& target) {
    fs::create_symlink(target, work / "link");
    fs::rename(work / "link", link);
  };
  fs::create_directory(work);
  write_folder(work / "new", files, cancelled);
  fs::create_directory(work / "old");
  for (const std::string& name : old_names) {
    if (!fs::exists(folder / name)) continue;
    const fs::path file = fs::canonical(folder / name);
    std::error_code no_hard_link;
    fs::create_hard_link(file, work / "old" / name, no_hard_link);
    if (no_hard_link) fs::copy_file(file, work / "old" / name);
  }
  sync_folder(work / "old");
  point(work / "current", "old");
  sync_folder(work);

  std::set<std::string> names(old_names.begin(), old_names.end());
  for (const FileContent& file : files) names.insert(file.name);
  for (const std::string& name : names) point(folder / name, link_target(name));
  sync_folder(folder);
  point(work / "current", "new");
  sync_folder(work);
}

}  // namespace

void check_writable(const fs::path& folder) {
  writing_to(folder, [&] {
    fs::path nearest = resolved(folder);
    while (!fs::exists(fs::symlink_status(nearest))) nearest = nearest.parent_path();
    const Temporary probe(nearest / private_name());
    write_file(probe.path(), {"\n"}, {});
  });
}

void check_writable_file(const fs::path& path) {
  writing_to(path, [&] {
    if (fs::is_directory(path)) throw std::system_error(EISDIR, std::generic_category());
    if (!fs::is_other(path)) check_writable(resolved(path).parent_path());
  });
}

bool supports_replacing(const fs::path& folder) {
  const Temporary probe(folder / private_name());
  std::error_code error;
  fs::create_symlink("nowhere", probe.path(), error);
  return !error;
}

void replace_file(const fs::path& path, std::string_view content) {
  writing_to(path, [&] {
    if (fs::is_other(path)) {
      Descriptor(path, O_WRONLY).write(content, {});
      return;
    }
    const fs::path target = resolved(path);
    fs::create_directories(target.parent_path());
    const Temporary staged(target.parent_path() / private_name());
    write_file(staged.path(), {content}, {});
    fs::rename(staged.path(), target);
  });
}

void replace_files(const fs::path& folder, const std::vector<FileContent>& files,
                   const std::function<std::vector<std::string>()>& replaced,
                   const Cancelled& cancelled) {
  writing_to(folder, [&] {
    const fs::path target = resolved(folder);
    if (!fs::exists(target)) {
      fs::create_directories(target.parent_path());
      const Descriptor parent(target.parent_path(), O_RDONLY);
      parent.lock();
      if (!fs::exists(target)) {
        const Temporary staged(target.parent_path() /
                               fmt::format(".{}{}", target.filename().string(), work_name));
        write_folder(staged.path(), files, cancelled);
        fs::rename(staged.path(), target);
        parent.sync();
        return;
      }
    }
    const Descriptor held(target, O_RDONLY | O_DIRECTORY);
    held.lock();
    settle(target);
    try {
      switch_files(target, files, replaced(), cancelled);
    } catch (...) {
      settle(target);
      throw;
    }
    settle(target);
  });
}

}  // namespace cunmf::io
