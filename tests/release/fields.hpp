// expect_fields: holds an aggregate to the fields that it was released with, and lets it gain more at its end.
#pragma once

#include <gtest/gtest.h>

#include <functional>
#include <initializer_list>
#include <posenc/posenc.hpp>
#include <type_traits>

namespace posenc::released {

/// The default of a type that has no operator==: what `{}` gives.
struct NotGiven {};

/// For a field with no default, or of a type that shows nothing of its value.
struct Unseen {};

template <class T, int Rank>
bool operator==(const View<T, Rank>& view, NotGiven) {
  return view.data() == nullptr;
}

template <class T>
bool operator==(const Projection<T>& projection, NotGiven) {
  return projection.weight == NotGiven() && projection.bias == NotGiven();
}

inline bool operator==(const RopeScaling& scaling, NotGiven) {
  return !scaling.get_if<PositionInterpolation>() && !scaling.get_if<Ntk>() && !scaling.get_if<DynamicNtk>() &&
         !scaling.get_if<Yarn>() && !scaling.get_if<Llama3>() && !scaling.get_if<LongRope>() &&
         !scaling.get_if<Frequencies>();
}

template <class Type, class Struct, class Default>
struct Field {
  Type Struct::*member;
  Default released;

  bool has_default(const Struct& value) const {
    if constexpr (std::is_same_v<Default, Unseen>) {
      return true;
    } else {
      return value.*member == released;
    }
  }
};

/// Compiles only if the member is a `Type`.
template <class Type, class Struct, class Default>
Field<Type, Struct, Default> field(Type Struct::*member, Default released) {
  return {member, released};
}

struct SeenField {
  const void* address;
  bool has_default;
};

inline void expect_as_released(std::initializer_list<SeenField> fields, bool last_was_reached) {
  const void* previous = nullptr;
  int place = 0;
  for (const SeenField& seen : fields) {
    ++place;
    EXPECT_TRUE(seen.has_default) << "released field " << place << " has another default";
    EXPECT_TRUE(place == 1 || std::less<>()(previous, seen.address))
        << "released field " << place << " now comes before field " << place - 1;
    previous = seen.address;
  }
  EXPECT_TRUE(last_was_reached) << "the last released field is no longer field " << place;
}

template <class First, class... Rest>
auto last_of(const First& first, const Rest&... rest) {
  if constexpr (sizeof...(rest) == 0) {
    return first;
  } else {
    return last_of(rest...);
  }
}

/// `fields` are all the released ones, in order. `other` is a value of the last that is not its default: given by
/// position after the others, it reaches that field only if none was inserted.
template <class Struct, class Other, class... Fields>
void expect_fields(const Struct& defaults, const Other& other, const Fields&... fields) {
  static_assert(std::is_aggregate_v<Struct>);
  const auto last = last_of(fields...);
  Struct changed = defaults;
  changed.*last.member = other;
  const Struct by_position{changed.*fields.member...};
  expect_as_released({SeenField{&(defaults.*fields.member), fields.has_default(defaults)}...},
                     !last.has_default(by_position));
}

}  // namespace posenc::released
