// mrope_positions on prompts that are worked out by hand. tests/reference/grids_test.cpp compares it with models.
#include <gtest/gtest.h>

#include <posenc/core/mrope_positions.hpp>
#include <posenc/posenc.hpp>
#include <vector>

#include "support/buffer.hpp"
#include "support/expect_error.hpp"

namespace posenc::test {
namespace mrope {

using Ids = std::vector<Index>;

Ids joined(Ids time, const Ids& rows, const Ids& columns) {
  for (const Ids* axis : {&rows, &columns}) time.insert(time.end(), axis->begin(), axis->end());
  return time;
}

TEST(MropePositions, TextResumesAfterTheLongerSideOfAnImage) {
  const MropePositions prompt = mrope_positions({{.text = 2}, {.rows = 4, .columns = 6}, {.text = 2}}, {.merge = 2});
  const Ids time = {0, 1, 2, 2, 2, 2, 2, 2, 5, 6}, rows = {0, 1, 2, 2, 2, 3, 3, 3, 5, 6},
            columns = {0, 1, 2, 3, 4, 2, 3, 4, 5, 6};
  EXPECT_EQ(prompt.ids, joined(time, rows, columns));
  EXPECT_EQ(prompt.next, 7);

  const Rope<float> rope({.head_dim = 6, .pair_axes = {0, 1, 2}});
  const Grid k = noise({1, 1, 10, 6}, 1);
  const std::vector<std::vector<Ids>> by_hand = {{time}, {rows}, {columns}};
  EXPECT_TRUE(identical(encoded_keys(rope, k, prompt.positions), encoded_keys(rope, k, Positions::of(by_hand))));
}

TEST(MropePositions, AVideoRoundsItsTimesDownAndDecodingFollowsThemAll) {
  const std::vector<MropeSegment> segments = {{.frames = 3, .rows = 2, .columns = 1, .time_step = 2.75}, {.text = 1}};
  const MropePositions paper = mrope_positions(segments);
  EXPECT_EQ(paper.ids, joined({0, 0, 2, 2, 5, 5, 6}, {0, 1, 0, 1, 0, 1, 6}, {0, 0, 0, 0, 0, 0, 6}));
  EXPECT_EQ(paper.next, 7);

  const MropePositions overlapping = mrope_positions(segments, {.resume = MropeResume::after_rows_and_columns});
  EXPECT_EQ(overlapping.ids, joined({0, 0, 2, 2, 5, 5, 2}, {0, 1, 0, 1, 0, 1, 2}, {0, 0, 0, 0, 0, 0, 2}));
  EXPECT_EQ(overlapping.next, 6);
}

TEST(MropePositions, ALaterTurnStartsAtFirst) {
  const MropePositions turn = mrope_positions({{.rows = 1, .columns = 2}, {.text = 0}, {.text = 1}}, {.first = 40});
  EXPECT_EQ(turn.ids, joined({40, 40, 42}, {40, 40, 42}, {40, 41, 42}));
  EXPECT_EQ(turn.next, 43);

  const MropePositions nothing = mrope_positions({}, {.first = 40});
  EXPECT_TRUE(nothing.ids.empty());
  EXPECT_EQ(nothing.next, 40);
}

TEST(MropePositions, RefusesASegmentThatIsNeitherTextNorAGrid) {
  POSENC_EXPECT_ERROR(mrope_positions({{.text = -1}}), "mrope_positions", "text", "got -1");
  POSENC_EXPECT_ERROR(mrope_positions({{.text = 3, .rows = 2, .columns = 4}}), "text or a grid", "1 x 2 x 4");
  POSENC_EXPECT_ERROR(mrope_positions({{.frames = 0, .rows = 2, .columns = 2}}), "frames", "got 0");
  POSENC_EXPECT_ERROR(mrope_positions({{.frames = 4}}), "rows", "got 0");
  POSENC_EXPECT_ERROR(mrope_positions({{.rows = 2}}), "columns", "got 0");
  POSENC_EXPECT_ERROR(mrope_positions({{.rows = 4, .columns = 3}}, {.merge = 2}), "multiples of merge (2)", "4 x 3");
  POSENC_EXPECT_ERROR(mrope_positions({{.rows = 3, .columns = 4}}, {.merge = 2}), "multiples of merge (2)", "3 x 4");
  for (const double step : {-1.0, 1e300, not_a_number()}) {
    POSENC_EXPECT_ERROR(mrope_positions({{.frames = 2, .rows = 1, .columns = 1, .time_step = step}}), "time_step");
  }
}

TEST(MropePositions, RefusesBadOptionsAndHugeSizes) {
  constexpr Index most = Index{1} << 26;
  POSENC_EXPECT_ERROR(mrope_positions({}, {.merge = 0}), "mrope_positions", "merge", "got 0");
  POSENC_EXPECT_ERROR(mrope_positions({}, {.first = -1}), "first", "got -1");
  POSENC_EXPECT_ERROR(mrope_positions({}, {.resume = static_cast<MropeResume>(2)}), "resume", "got 2");
  POSENC_EXPECT_ERROR(mrope_positions({{.text = most}, {.text = 1}}), "at most 67108864 tokens", "got 67108865");
  POSENC_EXPECT_ERROR(mrope_positions({{.frames = most, .rows = most, .columns = most}}), "at most 67108864 tokens");
  POSENC_EXPECT_ERROR(mrope_positions({{.text = 2}}, {.first = (Index{1} << 53) - 1}), "mrope_positions", "2^53");
}

}  // namespace mrope
}  // namespace posenc::test
