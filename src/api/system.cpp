#include <cunmf/system.hpp>

#include "backends.hpp"

namespace cunmf {

SystemInfo system_info() {
  SystemInfo info{.version = CUNMF_VERSION};
  describe_cpu(info);
  describe_gpus(info);
  return info;
}

}  // namespace cunmf
