// Report: the faults that were found, one to a line.
//
// Users search the text for a fault's name. So a name appears only as the label of its own line, and no other text
// may hold it.
#pragma once

#include <string>
#include <string_view>

namespace posenc::detail::diagnosis {

class Report {
 public:
  void add(std::string_view fault, std::string_view words) {
    text_.append(text_.empty() ? "" : "\n").append(fault).append(": ").append(words);
  }

  const std::string& text() const { return text_; }

 private:
  std::string text_;
};

}  // namespace posenc::detail::diagnosis
