#pragma once

#include <functional>
#include <memory>
#include <type_traits>

#include "cuda/context.hpp"

namespace cunmf::gpu {

// Enqueued work, recorded once as a CUDA graph so that each replay is one launch.
class Graph {
 public:
  Graph() = default;
  Graph(Context& context, const std::function<void()>& body);

  // False if any step of making it failed, as when another thread waits for the whole GPU
  // meanwhile. The work must then go launch by launch.
  [[nodiscard]] bool is_recorded() const { return executable_ != nullptr; }

  void launch(cudaStream_t stream) const;

 private:
  std::shared_ptr<std::remove_pointer_t<cudaGraphExec_t>> executable_;
};

}  // namespace cunmf::gpu
