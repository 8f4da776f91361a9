// A new folder is written under another name and renamed. An existing one may hold the user's own
// files, or be a working directory or a mount point, so it stays where it is, and its files change
// together in this way:
//
//   1. A draft with a random name gets the new files in ID/new, and in ID/old an empty file for
//      each name that must go.
//   2. The draft is renamed .cunmf-next. From then on it is the folder's content.
//   3. The old files leave through ID/old, which is then removed.
//   4. The new files move into place.
//
// No lock is needed. Step 2 fails while another writer's files are in .cunmf-next, and whoever
// finds them there does steps 3 and 4 for it, be it alive or dead. Every move starts or ends under
// ID, so one that comes late fails, and cannot touch a later writer's files.
#include "io/output.hpp"

#include <algorithm>
#include <cerrno>
#include <random>

#include <fcntl.h>
#include <fmt/core.h>
#include <unistd.h>

#include "core/platform.hpp"

namespace cunmf::io {
namespace {

namespace fs = std::filesystem;

constexpr const char* next_name = ".cunmf-next";
constexpr std::string_view temporary_prefix = ".cunmf-temporary-";

[[noreturn]] void throw_errno(int number = errno) {
  throw std::system_error(number, std::generic_category());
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

  /// Says whether a whole block was written, after which more may follow.
  bool write_block(std::string_view& bytes) const {
    constexpr std::size_t block = std::size_t{1} << 24;
    const ssize_t written = ::write(fd_, bytes.data(), std::min(bytes.size(), block));
    if (written < 0 && errno != EINTR) throw_errno();
    bytes.remove_prefix(std::max<ssize_t>(written, 0));
    return written == block;
  }

  /// Bounds what sync() has to wait for. Unlike that, it does not end an object store's upload.
  void flush() const { write_back(fd_); }

  void sync() const {
    if (::fsync(fd_) != 0 && errno != EINVAL && errno != ENOSYS && errno != ENOTSUP) throw_errno();
  }

 private:
  int fd_;
};

// A process id would not do: containers that share a volume have the same ones.
std::string random_name(std::string_view prefix) {
  std::random_device random;
  return fmt::format("{}{:08x}{:08x}", prefix, random(), random());
}

class Temporary {
 public:
  explicit Temporary(const fs::path& folder, std::string_view prefix = temporary_prefix)
      : path_(folder / random_name(prefix)) {}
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

// Makes all of the files or none, and refuses a name that is taken.
void write_files(const fs::path& folder, const std::vector<FileContent>& files,
                 const Cancelled& cancelled = {}) {
  std::vector<fs::path> made;
  try {
    for (const auto& [name, pieces] : files) {
      const Descriptor file(folder / name, O_WRONLY | O_CREAT | O_EXCL);
      made.push_back(folder / name);
      for (std::string_view bytes : pieces) {
        while (!bytes.empty()) {
          if (cancelled && cancelled()) throw_errno(ECANCELED);
          if (file.write_block(bytes)) file.flush();  // so that no single wait keeps Ctrl-C waiting
        }
      }
      file.sync();
    }
  } catch (...) {
    for (const fs::path& path : made) ::unlink(path.c_str());
    throw;
  }
}

void write_folder(const fs::path& folder, const std::vector<FileContent>& files,
                  const Cancelled& cancelled = {}) {
  fs::create_directory(folder);
  write_files(folder, files, cancelled);
  sync_folder(folder);
}

fs::path resolved(const fs::path& path) {
  const fs::path full = fs::weakly_canonical(fs::absolute(path));
  return full.has_filename() ? full : full.parent_path();
}

// Empty if the folder is not there, or has just gone.
std::vector<fs::path> entries_of(const fs::path& folder) {
  std::vector<fs::path> entries;
  std::error_code gone;
  for (fs::directory_iterator at(folder, gone); at != end(at); at.increment(gone)) {
    entries.push_back(*at);
  }
  return entries;
}

bool is_gone(int error) {
  return error == ENOENT || error == ESTALE;
}

bool can_rename_in(const fs::path& folder) {
  const Temporary probe(folder);
  fs::create_directory(probe.path());
  const fs::path inner = probe.path() / "inner";
  fs::create_directory(inner);
  for (const char* name : {"a", "b"}) Descriptor(inner / name, O_WRONLY | O_CREAT);
  if (::rename((inner / "a").c_str(), (inner / "b").c_str()) == 0 &&
      ::rename(inner.c_str(), (probe.path() / "renamed").c_str()) == 0) {
    return true;
  }
  if (is_gone(errno) || errno == ENOSPC || errno == EDQUOT || errno == EIO) throw_errno();
  return false;
}

// For a step that another writer may have taken first.
void unless_done(int status) {
  if (status != 0 && !is_gone(errno)) throw_errno();
}

// Several folders may be drafted in one parent.
std::string draft_prefix(const fs::path& folder) {
  return fmt::format(".cunmf-draft-{:x}-", std::hash<std::string>{}(folder.filename().string()));
}

// Steps 3 and 4.
void finish(const fs::path& folder) {
  const auto move = [](const fs::path& from, const fs::path& to) {
    unless_done(::rename(from.c_str(), to.c_str()));
  };
  unless_done(::access((folder / next_name).c_str(), R_OK));  // it may be another user's
  for (const fs::path& change : entries_of(folder / next_name)) {
    for (const fs::path& name : entries_of(change / "old")) {
      move(folder / name.filename(), name);
      // Deleted where it is, a file that someone has open would keep NFS from removing the folder.
      move(name, Temporary(folder, draft_prefix(folder)).path());
    }
    unless_done(::rmdir((change / "old").c_str()));
    for (const fs::path& file : entries_of(change / "new")) move(file, folder / file.filename());
    sync_folder(folder);
    unless_done(::rmdir((change / "new").c_str()));
    unless_done(::rmdir(change.c_str()));
  }
  ::rmdir((folder / next_name).c_str());  // which fails if the next writer is there already
}

// False if there is a folder of that name with something in it.
bool rename_folder(const fs::path& from, const fs::path& to) {
  if (::rename(from.c_str(), to.c_str()) == 0) {
    sync_folder(to.parent_path());
    return true;
  }
  const int error = errno;
  if (error != ENOTEMPTY && error != EEXIST) throw_errno(error);
  return false;
}

void change_folder(const fs::path& folder, const fs::path& draft,
                   const std::vector<FileContent>& files, const std::vector<std::string>& old_names,
                   const Cancelled& cancelled) {
  const fs::path change = draft / random_name("");
  fs::create_directory(change);
  write_folder(change / "new", files, cancelled);
  fs::create_directory(change / "old");
  for (const std::string& name : old_names) Descriptor(change / "old" / name, O_WRONLY | O_CREAT);
  for (const fs::path& made : {change / "old", change, draft}) sync_folder(made);
  while (!rename_folder(draft, folder / next_name)) {
    if (cancelled && cancelled()) throw_errno(ECANCELED);
    finish(folder);
  }
}

// Without locks, a killed writer's draft looks like a living one's. So each is taken away whole,
// by a rename, and a writer that is alive starts again.
void sweep_drafts(const fs::path& place, const std::string& prefix) {
  for (const fs::path& entry : entries_of(place)) {
    if (!entry.filename().string().starts_with(prefix)) continue;
    ::rename(entry.c_str(), Temporary(place, prefix).path().c_str());
  }
}

// False if another writer came between.
bool try_replacing(const fs::path& folder, const std::vector<FileContent>& files,
                   const std::vector<std::string>& old_names, const Cancelled& cancelled) {
  const bool is_new = !fs::exists(folder);
  const fs::path place = is_new ? folder.parent_path() : folder;
  const Temporary draft(place, draft_prefix(folder));
  fs::create_directory(draft.path());
  try {
    if (!can_rename_in(draft.path())) {
      for (const std::string& name : old_names) check_replaceable(folder / name);
      write_folder(folder, files, cancelled);
    } else if (is_new) {
      write_folder(draft.path() / "new", files, cancelled);
      if (!rename_folder(draft.path() / "new", folder)) return false;
    } else {
      change_folder(folder, draft.path(), files, old_names, cancelled);
    }
  } catch (const std::system_error& error) {
    if (is_gone(error.code().value()) && !fs::exists(draft.path())) return false;
    throw;
  }
  finish(folder);
  sweep_drafts(place, draft_prefix(folder));
  return true;
}

}  // namespace

bool are_same(const fs::path& one, const fs::path& other) {
  std::error_code error;
  if (fs::equivalent(one, other, error)) return true;
  const auto full = [&](const fs::path& path) {
    return fs::weakly_canonical(fs::absolute(path, error), error) / "";
  };
  return !full(one).empty() && full(one) == full(other);
}

void check_writable(const fs::path& folder) {
  writing_to(folder, [&] {
    fs::path nearest = resolved(folder);
    while (!fs::exists(fs::symlink_status(nearest))) nearest = nearest.parent_path();
    const Temporary probe(nearest);
    write_files(nearest, {{probe.path().filename(), {"\n"}}});
  });
}

void check_writable_file(const fs::path& path) {
  writing_to(path, [&] {
    if (fs::is_directory(path)) throw_errno(EISDIR);
    if (fs::is_other(path)) return;
    check_writable(resolved(path).parent_path());
    check_replaceable(resolved(path));
  });
}

void check_replaceable(const fs::path& file) {
  writing_to(file, [&] {
    if (!fs::exists(file) || can_rename_in(fs::absolute(file).parent_path())) return;
    throw WriteError(
        fmt::format("{} cannot be replaced safely, since its file system does not rename; choose a "
                    "place that does not exist yet",
                    file.string()));
  });
}

void replace_file(const fs::path& path, std::string_view content) {
  writing_to(path, [&] {
    if (fs::is_other(path)) {
      const Descriptor stream(path, O_WRONLY);
      while (!content.empty()) stream.write_block(content);
      return;
    }
    const fs::path target = resolved(path);
    const fs::path folder = target.parent_path();
    fs::create_directories(folder);
    const Temporary draft(folder);
    write_files(folder, {{draft.path().filename(), {content}}});
    if (::rename(draft.path().c_str(), target.c_str()) == 0) return;
    const int error = errno;
    if (can_rename_in(folder)) throw_errno(error);
    check_replaceable(target);
    write_files(folder, {{target.filename(), {content}}});
  });
}

void replace_files(const fs::path& folder, const std::vector<FileContent>& files,
                   const std::function<std::vector<std::string>()>& replaced,
                   const Cancelled& cancelled) {
  writing_to(folder, [&] {
    const fs::path target = resolved(folder);
    fs::create_directories(target.parent_path());
    do {
      finish(target);
    } while (!try_replacing(target, files, replaced(), cancelled));
    // Earlier releases kept here the files behind their links, which have now been replaced.
    std::error_code ignored;
    fs::remove_all(target / ".cunmf-writing", ignored);
  });
}

fs::path current_file(const fs::path& folder, std::string_view name) {
  for (const fs::path& change : entries_of(folder / next_name)) {
    fs::path waiting = change / "new" / name;
    if (std::error_code error; fs::exists(waiting, error)) return waiting;
  }
  return folder / name;
}

void finish_replacing(const fs::path& folder) {
  writing_to(folder, [&] { finish(resolved(folder)); });
}

}  // namespace cunmf::io
