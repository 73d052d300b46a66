// The positions of a prompt of text, images and video under M-RoPE (Wang et al. 2024, arXiv 2409.12191).
//
//   mrope_positions({{.text = 2}, {.rows = 2, .columns = 3}, {.text = 2}})
//
//   axis 0, time      0 1   2 2 2 2 2 2   5 6        Text counts on all three axes. A grid starts all three where
//   axis 1, row       0 1   2 2 2 3 3 3   5 6        the text would have gone on, and what follows it resumes after
//   axis 2, column    0 1   2 3 4 2 3 4   5 6        its largest position. Here `next` is 7.
#pragma once

#include <array>
#include <utility>
#include <vector>

#include "positions.hpp"

namespace posenc {

/// A run of text, or else the patches of an image or a video.
struct MropeSegment {
  Index text = 0;                           ///< tokens
  Index frames = 1, rows = 0, columns = 0;  ///< patches before they are merged, as in a processor's grid_thw
  double time_step = 1;                     ///< frame f stands at floor(f x time_step) on axis 0
};

/// Where the segment after a grid starts. The two differ only after a video that is longer than it is high and wide.
enum class MropeResume {
  after_all_axes,          ///< as in the paper
  after_rows_and_columns,  ///< as transformers 5.17 runs Qwen2-VL and Qwen2.5-VL, where text may overlap a video's time
};

struct MropeOptions {
  Index merge = 1;  ///< merge x merge patches make one token; a config's spatial_merge_size
  Index first = 0;  ///< the position of the first token
  MropeResume resume = MropeResume::after_all_axes;
};

struct MropePositions {
  Positions positions;     ///< on three axes, for a batch of 1
  std::vector<Index> ids;  ///< the same as [3, tokens], from which to build a padded or packed batch
  Index next = 0;          ///< of the first decoded token, on every axis: one after the largest position
};

namespace detail {

/// A checked segment, counted in tokens.
class MropeBlock {
 public:
  MropeBlock(const Check& check, const MropeSegment& segment, Index merge)
      : text_(segment.text), time_step_(segment.time_step) {
    check.between("text", text_, 0, Grid::most_cells);
    check.finite("time_step", time_step_);
    if (segment.frames == 1 && segment.rows == 0 && segment.columns == 0) return;
    check(text_ == 0, "a segment must be text or a grid, got {} tokens of text and {} x {} x {} patches", text_,
          segment.frames, segment.rows, segment.columns);
    check.between("frames", segment.frames, 1, Grid::most_cells);
    check.between("rows", segment.rows, 1, Grid::most_cells);
    check.between("columns", segment.columns, 1, Grid::most_cells);
    check(segment.rows % merge == 0 && segment.columns % merge == 0,
          "rows and columns must be multiples of merge ({}), got {} x {}", merge, segment.rows, segment.columns);
    check(time_step_ >= 0 && time_step_ <= static_cast<double>(longest_step),
          "time_step must be between 0 and {}, got {}", longest_step, time_step_);
    frames_ = segment.frames, rows_ = segment.rows / merge, columns_ = segment.columns / merge;
  }

  Index tokens() const { return text_ + capped_product(frames_, rows_ * columns_); }

  /// How many positions it takes up.
  Index length(MropeResume resume) const {
    const bool counts_time = frames_ > 0 && resume == MropeResume::after_all_axes;
    return text_ + max_of(max_of(rows_, columns_), counts_time ? time_of(frames_ - 1) + 1 : 0);
  }

  /// Of one token, from the segment's start.
  std::array<Index, 3> offsets(Index token) const {
    if (frames_ == 0) return {token, token, token};
    return {time_of(token / columns_ / rows_), token / columns_ % rows_, token % columns_};
  }

 private:
  static constexpr Index longest_step = max_position / Grid::most_cells;  // so that any frame's time is a position

  Index time_of(Index frame) const { return static_cast<Index>(static_cast<double>(frame) * time_step_); }

  Index text_, frames_ = 0, rows_ = 0, columns_ = 0;
  double time_step_;
};

}  // namespace detail

/// Markers around an image, and timestamps between frames, count as text.
inline MropePositions mrope_positions(const std::vector<MropeSegment>& segments, const MropeOptions& options = {}) {
  const detail::Check check("mrope_positions");
  check.width("merge", options.merge);
  check.between("first", options.first, 0, detail::max_position);
  check(options.resume == MropeResume::after_all_axes || options.resume == MropeResume::after_rows_and_columns,
        "resume must be after_all_axes or after_rows_and_columns, got {}", static_cast<int>(options.resume));

  Index tokens = 0, start = options.first, next = start;
  for (const MropeSegment& segment : segments) {
    const detail::MropeBlock block(check, segment, options.merge);
    tokens += block.tokens();
    check(tokens <= detail::Grid::most_cells, "the segments must have at most {} tokens, got {} or more",
          detail::Grid::most_cells, tokens);
    next = detail::max_of(next, start + block.length(MropeResume::after_all_axes));
    check(next <= detail::max_position, "the next position must lie within 2^53 of 0, got {} or more", next);
    start += block.length(options.resume);
  }

  std::vector<Index> ids(detail::to_size(3 * tokens));
  Index done = 0;
  start = options.first;
  for (const MropeSegment& segment : segments) {
    const detail::MropeBlock block(check, segment, options.merge);
    for (Index token = 0; token < block.tokens(); ++token, ++done) {
      Index axis = 0;
      for (const Index offset : block.offsets(token)) ids[detail::to_size(axis++ * tokens + done)] = start + offset;
    }
    start += block.length(options.resume);
  }
  const Positions positions = Positions::of(View<const Index, 3>(ids.data(), {3, 1, tokens}));
  return {positions, std::move(ids), next};
}

}  // namespace posenc
