// AxisFilter: which cells of one axis make each cell of a resized axis, and with which weights. PyTorch has two rules:
//
//                    plain                     antialias
//   the filter       as it is                  widened by the step, if that is above 1
//   its cubic        Keys', with a = -3/4      with a = -1/2
//   past an edge     the edge's cell repeats   nothing, and the other weights are scaled to a sum of 1
#pragma once

#include <cmath>
#include <span>

#include "../base/memory.hpp"

namespace posenc::detail {

struct FilterKind {
  bool cubic = false, align_corners = false, antialias = false;
};

struct Tap {
  Index cell;
  double weight;
};

class AxisFilter {
 public:
  /// From `cells` to `outputs`, both at least 1.
  AxisFilter(Scratch& scratch, FilterKind kind, Index cells, Index outputs)
      : kind_(kind),
        cells_(cells),
        unchanged_(cells == outputs),
        step_(kind.align_corners ? ratio(cells - 1, outputs - 1) : ratio(cells, outputs)),
        taps_(scratch.take<Tap>(kind.antialias ? cells : 2 * radius())) {}

  /// Good until the next call.
  std::span<const Tap> taps(Index output) {
    if (unchanged_) {
      taps_[0] = {output, 1};
      return {taps_, 1};
    }
    const auto index = static_cast<double>(output);
    // With antialias, PyTorch takes only the step from align_corners, so the corners do not in fact align.
    const double centre = kind_.align_corners && !kind_.antialias ? index * step_ : (index + 0.5) * step_ - 0.5;
    return kind_.antialias ? widened_taps(centre) : plain_taps(centre);
  }

 private:
  static double ratio(Index a, Index b) { return b == 0 ? 0 : static_cast<double>(a) / static_cast<double>(b); }
  static Index floor_of(double x) { return static_cast<Index>(std::floor(x)); }

  Index radius() const { return kind_.cubic ? 2 : 1; }

  double filter(double offset) const {
    const double x = std::abs(offset), a = kind_.antialias ? -0.5 : -0.75;
    if (!kind_.cubic) return max_of(1 - x, 0.0);
    if (x < 1) return (x - 1) * ((a + 2) * x * x - x - 1);
    return x < 2 ? a * (x - 1) * (x - 2) * (x - 2) : 0;
  }

  std::span<const Tap> plain_taps(double centre) {
    const Index first = floor_of(centre) - radius() + 1;
    const std::span<Tap> all(taps_, to_size(2 * radius()));
    for (Index cell = first; Tap & tap : all) {
      tap = {min_of(max_of<Index>(cell, 0), cells_ - 1), filter(static_cast<double>(cell) - centre)};
      ++cell;
    }
    return all;
  }

  std::span<const Tap> widened_taps(double centre) {
    const double stretch = max_of(step_, 1.0), reach = static_cast<double>(radius()) * stretch;
    const Span covered = Span{floor_of(centre - reach) + 1, floor_of(centre + reach) + 1}.within({0, cells_});
    const std::span<Tap> all(taps_, to_size(covered.size()));
    double sum = 0;
    for (Index cell = covered.first; Tap & tap : all) {
      tap = {cell, filter((static_cast<double>(cell) - centre) / stretch)};
      sum += tap.weight;
      ++cell;
    }
    for (Tap& tap : all) tap.weight /= sum;
    return all;
  }

  FilterKind kind_;
  Index cells_;
  bool unchanged_;
  double step_;  // between outputs, in cells
  Tap* taps_;
};

}  // namespace posenc::detail
