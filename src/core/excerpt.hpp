// Showing a user's text in a message.
#pragma once

#include <string>
#include <string_view>

namespace cunmf {

bool is_utf8(std::string_view text);
/// With control characters turned into spaces, so that a terminal shows it and does not obey it.
std::string printable(std::string_view text);
/// In quotes and cut short, for a message.
std::string excerpt(std::string_view text);

}  // namespace cunmf
