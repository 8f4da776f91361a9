// Formats that are not read, but are known well enough to say how to convert them.
#pragma once

#include "io/source.hpp"

namespace cunmf::io {

/// Throws InvalidInput if the source starts like one of them.
void refuse_foreign(Source& source);

}  // namespace cunmf::io
