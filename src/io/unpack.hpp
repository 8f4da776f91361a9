// Sources that are made from another: gzip, bzip2 and text in other encodings.
#pragma once

#include <string>

#include "io/source.hpp"

namespace cunmf::io {

/// What gzip or bzip2 has packed; anything else as it is.
Source unpacked(Source source);

/// As UTF-8. Throws InvalidOption if iconv does not know the encoding.
Source decoded(Source source, const std::string& encoding);

}  // namespace cunmf::io
