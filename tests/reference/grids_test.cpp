// posenc against what image, video and audio models do with position; make_grids.py beside this file has their sizes.
#include <algorithm>
#include <cstdint>
#include <numbers>
#include <string>
#include <vector>

#include <gtest/gtest.h>
#include <posenc/core/mrope_positions.hpp>
#include <posenc/encodings/grid_sinusoidal.hpp>
#include <posenc/posenc.hpp>

#include "examples/support/safetensors.hpp"
#include "examples/vision_towers/axial_ropes.hpp"
#include "examples/vision_towers/channel_rope.hpp"
#include "examples/vision_towers/patch_positions.hpp"
#include "support/buffer.hpp"

namespace posenc::test {
namespace real_grids {

constexpr example::PatchCounts image = {.rows = 4, .columns = 6};
constexpr double turn = 2 * std::numbers::pi;
constexpr PairLayout half_split = PairLayout::half_split;

examples::Safetensors stored(const std::string& file) {
  return examples::Safetensors(POSENC_SOURCE_DIR "/tests/reference/grids/" + file + ".safetensors");
}

/// [a, b, c] as [a, 1, b, c].
Grid stored_grid(const std::string& file, const std::string& name) {
  const auto x = stored(file).read<float, 3>(name);
  return {{x.dimension(0), 1, x.dimension(1), x.dimension(2)}, {x.data(), x.data() + x.size()}};
}

/// Of a sine or a cosine, and of the products and the sum that use it. The models work out an angle in float, and round
/// its frequency, its position and their product, which makes up to 2 epsilons of the angle in all.
double wave_tolerance(double largest_angle) { return (4 + 2 * largest_angle) * epsilon<float>; }

void expect_table(const std::string& name, const AnyEncoding<float>& encoding, const Positions& positions,
                  double largest_angle, Index first_token = 0) {
  const Grid all = stored_grid("tables", name), table = all.slice(2, first_token, all.extent(2) - first_token);
  EXPECT_TRUE(near(embedded(encoding, Grid(table.shape()), positions), table, wave_tolerance(largest_angle))) << name;
}

/// The stored tokens may be several frames with the same positions.
void expect_rotation(const std::string& name, const AnyEncoding<float>& encoding, const Positions& positions,
                     double largest_angle, Index frames = 1) {
  const Grid both = stored_grid("rotations", name);
  const auto part = [&](Index which) {
    const Grid x = both.slice(0, which, 1);
    return Grid({frames, 1, x.extent(2) / frames, x.extent(3)}, {x.cells().begin(), x.cells().end()});
  };
  const Grid before = part(0), after = part(1);
  const auto [least, most] = std::minmax_element(before.cells().begin(), before.cells().end());
  const double tolerance = 2 * std::max(-*least, *most) * wave_tolerance(largest_angle);  // two terms
  EXPECT_TRUE(near(encoded_queries(encoding, before, positions), after, tolerance)) << name;
  EXPECT_TRUE(near(encoded_keys(encoding, before, positions), after, tolerance)) << name;
  EXPECT_FALSE(near(before, after, 1000 * tolerance)) << "the tolerance for " << name << " means little";
}

void expect_prompt(const std::string& name, const MropePositions& prompt) {
  const auto ids = stored("prompts").read<std::int64_t, 2>(name);
  const Index tokens = ids.dimension(1) - 1;
  std::vector<Index> expected;
  for (Index axis = 0; axis < 3; ++axis) expected.insert(expected.end(), &ids(axis, 0), &ids(axis, tokens));
  EXPECT_EQ(prompt.ids, expected) << name;
  EXPECT_EQ(prompt.next, ids(0, tokens)) << name;
}

// An angle of 0 stands for a model that works in double.

TEST(RealTables, MaePutsTheColumnFirstAndGivesItsClassTokenNothing) {
  const GridSinusoidal<float> mae({.d_model = 40, .layout = half_split, .axes = {1, 0}});
  expect_table("mae", mae, Positions::grid({5, 5}), 0, 1);
  expect_table("mae_oblong", mae, Positions::grid({4, 6}), 0);
  EXPECT_TRUE(near(stored_grid("tables", "mae").slice(2, 0, 1), Grid({1, 1, 1, 40}), 0));
}

TEST(RealTables, RtDetrPutsTheRowFirst) {
  expect_table("rt_detr", GridSinusoidal<float>({.d_model = 40, .layout = half_split}), Positions::grid({4, 6}), 0);
}

TEST(RealTables, DetrNormalisesEachImageOfAPaddedBatch) {
  expect_table("detr", GridSinusoidal<float>({.d_model = 40}), example::detr_positions(image, {image, {3, 4}, {1, 5}}),
               turn);
}

TEST(RealTables, CogVideoXHasThreeAxesOfUnequalWidths) {
  const GridSinusoidal<float> video({.d_model = 48, .layout = half_split, .axes = {0, 2, 1}, .widths = {12, 18, 18}});
  expect_table("cogvideox", video, Positions::grid({3, 2, 5}), 0);

  example::PatchIds scaled(3, 1, 30);
  for_each_index({1, 3, 2, 5}, [&](Index, Index frame, Index row, Index column) {
    const Index token = (frame * 2 + row) * 5 + column;
    scaled(0, 0, token) = static_cast<double>(frame);
    scaled(1, 0, token) = static_cast<double>(row) / 1.875;
    scaled(2, 0, token) = static_cast<double>(column) / 1.875;
  });
  expect_table("cogvideox_scaled", video, Positions::of(scaled), 4 / 1.875);
}

TEST(RealTables, WhisperAtItsOwnSizeAndAtOddOnes) {
  const auto whisper = [](Index d_model, double theta = 1e4) {
    return Sinusoidal<float>({.d_model = d_model, .theta = theta, .layout = half_split, .endpoint = true});
  };
  expect_table("whisper", whisper(384), Positions::of({0, 1, 31, 32, 750, 1499}), 1499);
  expect_table("whisper_odd_half", whisper(10, 50), {}, 36);
  expect_table("whisper_narrowest", whisper(4), {}, 36);
  expect_table("m2m_100_odd", whisper(11), {}, 36);  // Whisper's own function refuses an odd width
}

TEST(RealRotations, Qwen2VlOrdersPatchesByTheTokenThatTheyJoin) {
  expect_rotation("qwen2_vl", example::qwen2_vl_rope(80), example::qwen2_vl_positions(image), 5, 2);
}

TEST(RealRotations, PixtralAlternatesTheFrequencies) {
  expect_rotation("pixtral", example::pixtral_rope(64), Positions::grid({4, 6}), 5);
}

TEST(RealRotations, Llama4EndsWithItsClassToken) {
  expect_rotation("llama4", example::llama4_rope(88), example::llama4_positions({4, 4}), 4);
}

TEST(RealRotations, DinoV3HasRealPositionsAfterItsPrefix) {
  expect_rotation("dinov3", example::dinov3_rope(64), example::dinov3_positions(image, 5), turn);
}

TEST(RealRotations, FluxHasThreeAxesAfterItsText) {
  expect_rotation("flux", example::flux_rope(), example::flux_positions(image, 3), 5);
}

TEST(RealRotations, Gemma4PairsChannelsWithinEachHalf) {
  expect_rotation("gemma4", example::gemma4_rope(64), Positions::grid({4, 6}), 5);
}

TEST(RealRotations, HunYuanVlGivesEachChannelAnAxis) {
  using Channels = example::ChannelRope<float>;
  expect_rotation("hunyuan_vl_halves", Channels({.head_dim = 32, .sections = {16, 16}}), Positions::grid({4, 6}), 5);
  expect_rotation("hunyuan_vl_thirds", Channels({.head_dim = 32, .sections = {6, 14, 12}}), Positions::grid({2, 3, 4}),
                  3);
}

MropePositions two_images_and_a_video(double time_step, MropeResume resume) {
  return mrope_positions({{.text = 3},
                          {.rows = 4, .columns = 6},
                          {.text = 2},
                          {.frames = 5, .rows = 4, .columns = 6, .time_step = time_step},
                          {.text = 2},
                          {.rows = 8, .columns = 2},
                          {.text = 1}},
                         {.merge = 2, .resume = resume});
}

TEST(RealPrompts, Qwen2VlAndQwen25VlResumeAfterRowsAndColumns) {
  expect_prompt("qwen2_vl", two_images_and_a_video(1, MropeResume::after_rows_and_columns));
  expect_prompt("qwen2_5_vl", two_images_and_a_video(2 * 2, MropeResume::after_rows_and_columns));
}

TEST(RealPrompts, Qwen25OmniResumesAfterAllAxesAndRoundsTimesDown) {
  expect_prompt("qwen2_5_omni", two_images_and_a_video(25 * 0.25, MropeResume::after_all_axes));
}

TEST(RealPrompts, Qwen3VlMakesEachFrameAnImage) {
  const MropeSegment timestamp = {.text = 7}, frame = {.rows = 6, .columns = 4};
  expect_prompt(
      "qwen3_vl",
      mrope_positions({{.text = 3}, {.rows = 4, .columns = 6}, timestamp, frame, timestamp, frame, {.text = 2}},
                      {.merge = 2}));
}

}  // namespace real_grids
}  // namespace posenc::test
