#include "python/arrays.hpp"

#include <cstdint>
#include <string>

namespace cunmf::python {
namespace {

using Array = nb::ndarray<nb::ro>;

// DLPack leaves it to the consumer to check the major version, the first field of the structure.
void check_dlpack_version(nb::handle source) {
  constexpr const char* versioned = "dltensor_versioned";
  if (PyCapsule_IsValid(source.ptr(), versioned) == 0) return;
  const auto major = *static_cast<std::uint32_t*>(PyCapsule_GetPointer(source.ptr(), versioned));
  if (major != 1) {
    throw InvalidInput("the array uses DLPack " + std::to_string(major) + ", and cunmf reads 1");
  }
}

Array borrow(nb::handle source, std::size_t dimensions, const std::string& name) {
  check_dlpack_version(source);
  Array array;
  if (!nb::try_cast(source, array, false)) throw InvalidInput(name + " must hold plain numbers");
  if (array.ndim() != dimensions) {
    throw InvalidInput(name + " must be " + std::to_string(dimensions) + "-dimensional, but is " +
                       std::to_string(array.ndim()) + "-dimensional");
  }
  if (dimensions == 1 && array.size() > 1 && array.stride(0) != 1) {
    throw InvalidInput(name + " must be contiguous");
  }
  return array;
}

Array borrow_values(nb::handle source, std::size_t dimensions) {
  Array values = borrow(source, dimensions, "a matrix");
  if (values.dtype() != nb::dtype<float>() && values.dtype() != nb::dtype<double>()) {
    throw InvalidInput("this kind of array must be converted to float32 or float64 first");
  }
  return values;
}

Memory memory_of(const Array& array) {
  switch (array.device_type()) {
    case nb::device::cpu::value:
    case nb::device::cuda_host::value:
      return Memory::host;
    case nb::device::cuda::value:
    case nb::device::cuda_managed::value:
      return Memory::device;
    default:
      throw InvalidInput("an array is on a device that is neither the CPU nor a CUDA GPU");
  }
}

IndexArray index_array(const Array& array) {
  if (array.dtype() == nb::dtype<std::int32_t>()) {
    return static_cast<const std::int32_t*>(array.data());
  }
  if (array.dtype() == nb::dtype<std::int64_t>()) {
    return static_cast<const std::int64_t*>(array.data());
  }
  throw InvalidInput("a sparse matrix's offsets and indices must be int32 or int64");
}

}  // namespace

Matrix::Matrix(nb::handle values) : values_(borrow_values(values, 2)) {
  layout_.memory = memory_of(values_);
  layout_.rows = static_cast<Index>(values_.shape(0));
  layout_.cols = static_cast<Index>(values_.shape(1));
  layout_.row_stride = values_.stride(0);
  layout_.col_stride = values_.stride(1);
}

Matrix::Matrix(Format format, Index rows, Index cols, nb::handle offsets, nb::handle indices,
               nb::handle values)
    : values_(borrow_values(values, 1)),
      offsets_(borrow(offsets, 1, "a sparse matrix's offsets")),
      indices_(borrow(indices, 1, "a sparse matrix's indices")) {
  // A view has no lengths, so the library cannot check these.
  const Index offset_count = (format == Format::csr ? rows : cols) + 1;
  if (static_cast<Index>(offsets_.size()) != offset_count || indices_.size() != values_.size()) {
    throw InvalidInput("a sparse matrix has " + std::to_string(offsets_.size()) + " offsets, " +
                       std::to_string(indices_.size()) + " indices and " +
                       std::to_string(values_.size()) + " values; it needs " +
                       std::to_string(offset_count) + " offsets and an index for each value");
  }
  layout_.format = format;
  layout_.memory = memory_of(values_);
  layout_.rows = rows;
  layout_.cols = cols;
  layout_.stored = static_cast<Index>(values_.size());
  layout_.offsets = index_array(offsets_);
  layout_.indices = index_array(indices_);
}

void bind_arrays(nb::module_& module) {
  nb::enum_<Format>(module, "Format").value("csr", Format::csr).value("csc", Format::csc);
  nb::class_<Matrix>(module, "Matrix")
      .def(nb::init<nb::handle>())
      .def(nb::init<Format, Index, Index, nb::handle, nb::handle, nb::handle>());
}

}  // namespace cunmf::python
