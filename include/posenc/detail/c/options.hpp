// Reads a struct of options that was compiled against any version of posenc.h.
//
//   an earlier header   | struct_size | known fields |               what it lacks is 0, the default
//   this one            | struct_size | known fields       |
//   a later header      | struct_size | known fields       | more |  `more` must be 0
#pragma once

#include <cstddef>
#include <cstdint>
#include <cstring>
#include <string_view>

#include "../../posenc.h"
#include "../../version.hpp"
#include "status.hpp"

namespace posenc::detail::c {

inline constexpr std::size_t field_size = 8;
static_assert(sizeof(void*) == field_size && sizeof(std::size_t) == field_size, "posenc.h needs a 64-bit platform");

inline void copy_known_fields(std::string_view name, const void* given, void* known, std::size_t known_size) {
  // These bounds catch a size that was forgotten, never initialised, or taken of a pointer.
  constexpr std::size_t least = 2 * field_size, most = 4096;
  std::size_t size = 0;
  std::memcpy(&size, given, sizeof size);
  check(least <= size && size <= most && size % field_size == 0,
        "the struct_size of {} must be the sizeof its struct, here {}, got {}", name, known_size, size);
  for (std::size_t byte = known_size; byte < size; ++byte) {
    if (static_cast<const unsigned char*>(given)[byte] == 0) continue;
    throw Unsupported(filled_in("{} may set only the {} bytes that posenc {}.{}.{} knows, got a later field at byte {}",
                                name, known_size, POSENC_VERSION_MAJOR, POSENC_VERSION_MINOR, POSENC_VERSION_PATCH,
                                byte - byte % field_size));
  }
  std::memcpy(known, given, size < known_size ? size : known_size);
}

/// The only way to read one: the caller's struct may be shorter than Options.
template <class Options>
Options read_options(const Options* given, std::string_view name = "options") {
  Options known{};
  if (given != nullptr) copy_known_fields(name, given, &known, sizeof known);
  return known;
}

/// Of a struct that the call fills in, and whose fields up to and with the one at `last` it cannot do without.
inline void check_reaches(std::string_view name, std::size_t struct_size, std::size_t last) {
  check(struct_size >= last + field_size, "the struct_size of {} must be at least {}, got {}", name, last + field_size,
        struct_size);
}

/// Writes no more than the caller's struct holds.
template <class Options>
void write_options(const Options& known, Options* given) {
  std::memcpy(given, &known, min_of(known.struct_size, sizeof known));
}

inline bool flag(std::string_view name, std::int64_t value) {
  check(value == 0 || value == 1, "{} must be 0 or 1, got {}", name, value);
  return value == 1;
}

/// By its bits, as -Ofast may take NaN for 0, and NaN must go on to be refused.
template <class Field>
bool is_set(const Field& field) {
  std::uint64_t bits = 0;
  std::memcpy(&bits, &field, field_size);
  return bits != 0;
}

/// These two leave a C++ option at its default unless the field is set, so that no default is stated twice.
template <class Option, class Field>
void take(Option& option, Field field) {
  if (is_set(field)) option = field;
}

template <class Option, class Value>
void take(Option& option, const Value* field) {
  if (field != nullptr) option = *field;
}

}  // namespace posenc::detail::c
