#pragma once

#include <cstddef>
#include <stdexcept>
#include <string>

#include <cunmf/export.hpp>

namespace cunmf {

/// Base of everything that the library throws, apart from std::bad_alloc.
class CUNMF_API Error : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

/// An option is out of range, or does not go with another.
class CUNMF_API InvalidOption : public Error {
 public:
  using Error::Error;
};

/// A matrix or file is negative, not finite, mis-shaped or malformed.
class CUNMF_API InvalidInput : public Error {
 public:
  using Error::Error;
};

/// A file or folder cannot be written, or must not be replaced.
class CUNMF_API WriteError : public Error {
 public:
  using Error::Error;
};

/// A job was refused before it started, because the host has too little memory for it.
class CUNMF_API OutOfMemory : public Error {
 public:
  OutOfMemory(const std::string& purpose, std::size_t needed, std::size_t available)
      : Error("there is too little memory for " + purpose + ": at least " + std::to_string(needed) +
              " bytes needed, " + std::to_string(available) + " bytes available"),
        bytes_needed(needed),
        bytes_available(available) {}

  std::size_t bytes_needed;
  std::size_t bytes_available;
};

/// The GPU is missing, a CUDA call failed, or a result failed its check.
class CUNMF_API DeviceError : public Error {
 public:
  using Error::Error;
};

class CUNMF_API OutOfDeviceMemory : public DeviceError {
 public:
  OutOfDeviceMemory(std::size_t needed, std::size_t free)
      : DeviceError("the GPU has too little memory: " + std::to_string(needed) + " bytes needed, " +
                    std::to_string(free) + " bytes free; use the CPU, float32 or a smaller rank"),
        bytes_needed(needed),
        bytes_free(free) {}

  std::size_t bytes_needed;
  std::size_t bytes_free;
};

}  // namespace cunmf
