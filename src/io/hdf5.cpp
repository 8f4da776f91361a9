#include "io/hdf5.hpp"

#include <algorithm>
#include <chrono>
#include <cmath>
#include <cstring>
#include <limits>

#include <fmt/core.h>
extern "C" {
#include <lzf.h>
}

#include <cunmf/error.hpp>

#include "core/excerpt.hpp"
#include "io/interrupt.hpp"
#include "io/source.hpp"

namespace cunmf::io::hdf5 {
namespace {

constexpr Index block_bytes = Index{1} << 21;
constexpr const char* points_elsewhere =
    "it points at another file, which is not followed; save a copy that holds the data itself";

// h5py's own filter, which the library lacks. Its third setting is a chunk's size, but is absent
// or too small for strings.
std::size_t unpack_lzf(unsigned flags, std::size_t count, const unsigned* settings,
                       std::size_t bytes, std::size_t* capacity, void** buffer) {
  constexpr std::size_t most_ratio = 88;  // three bytes stand for at most 264
  const auto room = std::min<std::size_t>(bytes * most_ratio, std::numeric_limits<unsigned>::max());
  void* unpacked = (flags & H5Z_FLAG_REVERSE) != 0 ? H5allocate_memory(room, false) : nullptr;
  if (unpacked == nullptr) return 0;
  const std::size_t size = lzf_decompress(*buffer, bytes, unpacked, room);
  const bool whole = size >= (count < 3 ? 1 : std::max(settings[2], 1U));
  H5free_memory(whole ? std::exchange(*buffer, unpacked) : unpacked);
  if (whole) *capacity = room;
  return whole ? size : 0;
}

void register_lzf() {
  static const H5Z_class2_t lzf{H5Z_CLASS_T_VERS, 32000, 0, 1, "lzf", nullptr, nullptr, unpack_lzf};
  if (H5Zfilter_avail(lzf.id) <= 0) H5Zregister(&lzf);
}

}  // namespace

Handle::Handle(hid_t id)
    : id_(new hid_t(id), [](const hid_t* held) {
        if (*held >= 0) H5Idec_ref(*held);
        delete held;
      }) {}

Library::Library() {
  static std::recursive_timed_mutex mutex;
  turn_ = {mutex, std::defer_lock};
  while (!turn_.try_lock_for(std::chrono::milliseconds(20))) check_interrupt();
  H5Eget_auto2(H5E_DEFAULT, &printer_, &printer_data_);
  H5Eset_auto2(H5E_DEFAULT, nullptr, nullptr);
  register_lzf();
}

Library::~Library() {
  H5Eset_auto2(H5E_DEFAULT, printer_, printer_data_);
}

Node Node::root(const Library& /*library*/, const std::filesystem::path& path) {
  Node node(path.string(), static_cast<double>(std::filesystem::file_size(path)));
  const Handle file(node.checked(H5Fopen(path.c_str(), H5F_ACC_RDONLY, H5P_DEFAULT)));
  node.id_ = Handle(node.checked(H5Oopen(file, "/", H5P_DEFAULT)));
  return node;
}

Labels Node::members() const {
  Labels names;
  const auto add = [](hid_t, const char* name, const H5L_info_t*, void* list) noexcept {
    static_cast<Labels*>(list)->emplace_back(name);
    return herr_t{0};
  };
  if (is_group()) checked(H5Literate(id_, H5_INDEX_NAME, H5_ITER_INC, nullptr, add, &names));
  return names;
}

bool Node::has(std::string_view member) const {
  const Labels names = members();
  return std::find(names.begin(), names.end(), member) != names.end();
}

Node Node::operator[](const std::string& member) const {
  if (!has(member)) fail(fmt::format("{} is missing", excerpt(member)));
  Node child(file_, file_bytes_);
  child.path_ = path_.empty() ? member : path_ + '/' + member;
  // Called before an external link is followed, also at the end of a chain of soft links.
  bool external = false;
  const auto forbid = [](const char*, const char*, const char*, const char*, unsigned*, hid_t,
                         void* seen) {
    *static_cast<bool*>(seen) = true;
    return herr_t{-1};
  };
  const Handle access(checked(H5Pcreate(H5P_LINK_ACCESS)));
  checked(H5Pset_elink_cb(access, forbid, &external));
  const hid_t opened = H5Oopen(id_, member.c_str(), access);
  if (external) child.fail(points_elsewhere);
  child.id_ = Handle(child.checked(opened));
  return child;
}

template <class Read>
Labels Node::strings(hid_t stored, Index count, const Read& read) const {
  if (H5Tget_class(stored) != H5T_STRING) fail("expected text");
  const Handle type(checked(H5Tcopy(stored)));
  Labels texts;
  if (checked(H5Tis_variable_str(type)) == 0) {
    checked(H5Tset_strpad(type, H5T_STR_NULLPAD));
    const std::size_t width = H5Tget_size(type);
    std::string bytes(count * width, '\0');
    read(type, bytes.data());
    for (const char* at = bytes.data(); std::ssize(texts) < count; at += width) {
      texts.emplace_back(at, strnlen(at, width));
    }
    return texts;
  }
  std::vector<char*> pointers(count);
  const auto release = [](std::vector<char*>* all) {
    std::for_each(all->begin(), all->end(), H5free_memory);
  };
  const std::unique_ptr<std::vector<char*>, decltype(release)> owner(&pointers, release);
  read(type, static_cast<void*>(pointers.data()));
  for (const char* text : pointers) texts.emplace_back(text != nullptr ? text : "");
  return texts;
}

std::optional<std::string> Node::text(const char* attribute) const {
  if (checked(H5Aexists(id_, attribute)) == 0) return std::nullopt;
  const Handle held(checked(H5Aopen(id_, attribute, H5P_DEFAULT)));
  const Handle type(checked(H5Aget_type(held)));
  if (H5Sget_simple_extent_npoints(Handle(H5Aget_space(held))) != 1 ||
      H5Tget_class(type) != H5T_STRING) {
    fail(fmt::format("the attribute {} must be one string", attribute));
  }
  return strings(type, 1, [&](hid_t as, void* out) { checked(H5Aread(held, as, out)); })[0];
}

std::optional<std::array<double, 2>> Node::pair(const char* attribute) const {
  if (checked(H5Aexists(id_, attribute)) == 0) return std::nullopt;
  const Handle held(checked(H5Aopen(id_, attribute, H5P_DEFAULT)));
  std::array<double, 2> values{};
  if (H5Sget_simple_extent_npoints(Handle(H5Aget_space(held))) != 2 ||
      H5Aread(held, H5T_NATIVE_DOUBLE, values.data()) < 0) {
    fail(fmt::format("the attribute {} must be two numbers", attribute));
  }
  return values;
}

std::string Node::name() const {
  return path_.empty() ? file_ : fmt::format("{} ({})", file_, excerpt(path_));
}

void Node::fail(std::string_view message) const {
  throw InvalidInput(fmt::format("{}: {}", name(), message));
}

void Node::fail_in_library() const {
  std::string reason;
  const auto keep_deepest = [](unsigned depth, const H5E_error2_t* error, void* text) noexcept {
    if (depth == 0 && error->desc != nullptr) *static_cast<std::string*>(text) = error->desc;
    return herr_t{0};
  };
  H5Ewalk2(H5E_DEFAULT, H5E_WALK_UPWARD, keep_deepest, &reason);
  fail(fmt::format("the file is damaged, or still open for writing; HDF5 says: {}",
                   printable(reason)));
}

Array::Array(Node node, int dimensions) : Node(std::move(node)) {
  if (H5Iget_type(id()) != H5I_DATASET) fail("expected an array");
  // This comes first, because even asking a virtual dataset for its size opens its sources.
  const Handle creation(checked(H5Dget_create_plist(id())));
  const H5D_layout_t layout = checked(H5Pget_layout(creation));
  if (layout == H5D_VIRTUAL || checked(H5Pget_external_count(creation)) > 0) fail(points_elsewhere);

  type_ = Handle(checked(H5Dget_type(id())));
  const Handle space(checked(H5Dget_space(id())));
  if (const int found = checked(H5Sget_simple_extent_ndims(space)); found != dimensions) {
    fail(fmt::format("the array is {}-D, and must be {}-D", found, dimensions));
  }
  std::array<hsize_t, 2> shape{1, 1};
  std::array<hsize_t, 2> chunk{1, 1};
  checked(H5Sget_simple_extent_dims(space, shape.data(), nullptr));
  if (layout == H5D_CHUNKED) checked(H5Pget_chunk(creation, dimensions, chunk.data()));
  constexpr hsize_t most = hsize_t{1} << 53;
  if (std::max(shape[0], shape[1]) > most || std::min(chunk[0], chunk[1]) == 0) {
    fail(fmt::format("the size {} × {} is not possible", shape[0], shape[1]));
  }
  std::copy(shape.begin(), shape.end(), shape_.begin());
  require_written(creation, space, chunk);

  const auto whole_chunks = [](Index wanted, Index size) {
    return std::max<Index>(wanted / size, 1) * size;
  };
  const Index elements = block_bytes / std::max<Index>(H5Tget_size(type_), sizeof(double));
  block_[1] = std::min(whole_chunks(elements / chunk[0], chunk[1]), std::max<Index>(cols(), 1));
  block_[0] = whole_chunks(elements / block_[1], chunk[0]);
}

// The library makes up what was never written, so a few bytes could claim terabytes.
void Array::require_written(hid_t creation, hid_t space, std::array<hsize_t, 2> chunk) const {
  const int filters = checked(H5Pget_nfilters(creation));
  for (int index = 0; index < filters; ++index) {
    std::array<char, 32> title{};
    const H5Z_filter_t filter = checked(H5Pget_filter2(creation, index, nullptr, nullptr, nullptr,
                                                       title.size(), title.data(), nullptr));
    if (H5Zfilter_avail(filter) > 0) continue;
    fail(fmt::format("it is packed with filter {}, {}, which this build lacks; save it with gzip",
                     filter, excerpt(title.data())));
  }
  const auto count = [&](int axis) { return std::ceil(1.0 * shape_[axis] / chunk[axis]); };
  const double chunks = count(0) * count(1);
  if (chunks == 0) return;
  hsize_t written = std::numeric_limits<hsize_t>::max();
  if (H5Pget_layout(creation) == H5D_CHUNKED) checked(H5Dget_num_chunks(id(), space, &written));
  const double stored = std::min<double>(H5Dget_storage_size(id()), file_bytes());
  const double claimed = chunks * chunk[0] * chunk[1] * H5Tget_size(type_);
  if (written < chunks || claimed > stored * (filters > 0 ? Source::deflate_ratio : 1)) {
    fail(fmt::format("{} × {} elements are promised, but only {} bytes were written", rows(),
                     cols(), stored));
  }
}

bool Array::holds_text() const {
  return H5Tget_class(type_) == H5T_STRING || H5Tget_class(type_) == H5T_COMPOUND;
}

void Array::require_rows(Index count, std::string_view of_what) const {
  if (rows() != count) fail(fmt::format("there are {} elements for {} {}", rows(), count, of_what));
}

Array::Block Array::block_at(Index row, Index col) const {
  return {row, col, std::min(block_[0], rows() - row), std::min(block_[1], cols() - col)};
}

void Array::read(const Block& block, hid_t type, void* buffer) const {
  check_interrupt();
  const std::array start{static_cast<hsize_t>(block.row), static_cast<hsize_t>(block.col)};
  const std::array size{static_cast<hsize_t>(block.rows), static_cast<hsize_t>(block.cols)};
  const Handle from(checked(H5Dget_space(id())));
  checked(H5Sselect_hyperslab(from, H5S_SELECT_SET, start.data(), nullptr, size.data(), nullptr));
  const Handle to(
      checked(H5Screate_simple(H5Sget_simple_extent_ndims(from), size.data(), nullptr)));
  checked(H5Dread(id(), type, to, from, H5P_DEFAULT, buffer));
}

void Array::read(const Block& block, std::vector<double>& values) const {
  const H5T_class_t kind = H5Tget_class(type_);  // h5py's booleans are an enumeration
  if (kind != H5T_INTEGER && kind != H5T_FLOAT && kind != H5T_ENUM) fail("expected real numbers");
  values.resize(block.rows * block.cols);
  read(block, H5T_NATIVE_DOUBLE, values.data());
}

Labels Array::labels() const {
  const bool records = H5Tget_class(type_) == H5T_COMPOUND;
  const Handle stored = records ? Handle(checked(H5Tget_member_type(type_, 0))) : type_;
  Labels all;
  while (std::ssize(all) < rows()) {
    const Block block = block_at(std::ssize(all), 0);
    const auto fetch = [&](hid_t type, void* out) {
      if (!records) return read(block, type, out);
      const Handle record(checked(H5Tcreate(H5T_COMPOUND, H5Tget_size(type))));
      const std::shared_ptr<char> field(H5Tget_member_name(type_, 0), H5free_memory);
      checked(H5Tinsert(record, field.get(), 0, type));
      read(block, record, out);
    };
    for (std::string& text : strings(stored, block.rows, fetch)) {
      if (!is_utf8(text)) fail(fmt::format("{} is not UTF-8", excerpt(text)));
      all.push_back(std::move(text));
    }
  }
  return all;
}

void Numbers::refill() {
  first_ += static_cast<Index>(std::exchange(at_, 0));
  array_.read(array_.block_at(first_, 0), values_);
}

void Numbers::refuse(Index most) const {
  array_.fail(fmt::format("element {} (counting from 1) is {}, not a whole number from 0 to {}",
                          first_ + at_, values_[at_ - 1], most));
}

}  // namespace cunmf::io::hdf5
