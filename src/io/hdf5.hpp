// Groups and arrays of an HDF5 file, through the C library. Nothing here leaves the file, and an
// array is opened only if the file can hold it.
#pragma once

#include <array>
#include <filesystem>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include <hdf5.h>

#include <cunmf/dataset.hpp>

namespace cunmf::io::hdf5 {

/// One of the library's objects, of any kind, which is closed with its last copy.
class Handle {
 public:
  explicit Handle(hid_t id);
  // NOLINTNEXTLINE(google-explicit-constructor): it stands for the id in the library's calls
  operator hid_t() const { return *id_; }

 private:
  std::shared_ptr<const hid_t> id_;
};

/// Must outlive all nodes. It takes turns with other threads, since most builds of the library are
/// not thread-safe, and keeps the library from printing.
class Library {
 public:
  Library();
  Library(const Library&) = delete;
  Library& operator=(const Library&) = delete;
  ~Library();

 private:
  std::unique_lock<std::recursive_timed_mutex> turn_;
  H5E_auto2_t printer_ = nullptr;
  void* printer_data_ = nullptr;
};

/// A group or a dataset.
class Node {
 public:
  static Node root(const Library& library, const std::filesystem::path& path);

  [[nodiscard]] bool is_group() const { return H5Iget_type(id_) == H5I_GROUP; }
  /// None for a dataset.
  [[nodiscard]] Labels members() const;
  [[nodiscard]] bool has(std::string_view member) const;
  [[nodiscard]] Node operator[](const std::string& member) const;

  // Attributes. Nothing if there is none of that name.
  [[nodiscard]] std::optional<std::string> text(const char* attribute) const;
  [[nodiscard]] std::optional<std::array<double, 2>> pair(const char* attribute) const;

  /// The file's name, and the path inside it.
  [[nodiscard]] std::string name() const;
  /// Throws InvalidInput.
  [[noreturn]] void fail(std::string_view message) const;

 protected:
  /// Passes on a call's result, or throws the library's reason for a negative one.
  template <class Status>
  Status checked(Status status) const {
    if (status < 0) fail_in_library();
    return status;
  }
  [[noreturn]] void fail_in_library() const;
  /// `read(type, buffer)` fetches `count` strings that are stored as `stored`.
  template <class Read>
  Labels strings(hid_t stored, Index count, const Read& read) const;

  [[nodiscard]] hid_t id() const { return id_; }
  [[nodiscard]] double file_bytes() const { return file_bytes_; }

 private:
  Node(std::string file, double file_bytes) : file_(std::move(file)), file_bytes_(file_bytes) {}

  std::string file_;
  double file_bytes_;
  std::string path_;
  Handle id_{H5I_INVALID_HID};
};

/// A dataset of one or two dimensions. One of one dimension is a column.
class Array : public Node {
 public:
  struct Block {
    Index row = 0;
    Index col = 0;
    Index rows = 0;
    Index cols = 0;
  };

  Array(Node node, int dimensions);

  [[nodiscard]] Index rows() const { return shape_[0]; }
  [[nodiscard]] Index cols() const { return shape_[1]; }
  [[nodiscard]] bool holds_text() const;
  void require_rows(Index count, std::string_view of_what) const;

  /// The block that starts here. Blocks are made of whole chunks, so that each is unpacked once.
  [[nodiscard]] Block block_at(Index row, Index col) const;
  /// Row by row, and whatever the stored type of number.
  void read(const Block& block, std::vector<double>& values) const;
  /// UTF-8 text, which is the first field of an array of records.
  [[nodiscard]] Labels labels() const;

 private:
  void require_written(hid_t creation, hid_t space, std::array<hsize_t, 2> chunk) const;
  void read(const Block& block, hid_t type, void* buffer) const;

  Handle type_{H5I_INVALID_HID};
  std::array<Index, 2> shape_{1, 1};
  std::array<Index, 2> block_{1, 1};
};

/// A column's numbers, one after another.
class Numbers {
 public:
  /// The array must outlive this.
  explicit Numbers(const Array& array) : array_(array) {}

  /// At most once for each row.
  double next() {
    if (at_ == values_.size()) refill();
    return values_[at_++];
  }
  /// The same, but refuses one that is not a whole number from 0 to `most`.
  Index next_up_to(Index most) {
    const double value = next();
    if (!(value >= 0 && value <= static_cast<double>(most))) refuse(most);
    const auto whole = static_cast<Index>(value);
    if (static_cast<double>(whole) != value) refuse(most);
    return whole;
  }

 private:
  void refill();
  [[noreturn]] void refuse(Index most) const;

  const Array& array_;
  std::vector<double> values_;
  Index first_ = 0;
  std::size_t at_ = 0;
};

}  // namespace cunmf::io::hdf5
