// A RoPE kernel in plain loops, as another engine might have it, with a setting for each thing that can be wrong.
#pragma once

#include <Eigen/Core>
#include <algorithm>
#include <cmath>
#include <cstddef>
#include <numbers>
#include <vector>

namespace posenc::test::diagnose {

enum class Stretch { none, linear, ntk, yarn, llama3 };
enum class Format { full, single, half, bfloat };

inline double round_to(Format format, double value) {
  const volatile auto single = static_cast<float>(value);  // volatile: -Ofast may skip a rounding
  if (format == Format::half) return static_cast<float>(Eigen::half(single));
  if (format == Format::bfloat) return static_cast<float>(Eigen::bfloat16(single));
  return format == Format::single ? single : value;
}

struct Planted {
  int head_dim = 64, start = 0, width = 64;
  bool interleaved = false;
  double theta = 1e4;
  Stretch stretch = Stretch::none;
  double factor = 1, original_length = 8192;
  double gain = 1, sign = 1, shift = 0;
  Format positions = Format::full, table = Format::full, angles = Format::full, storage = Format::full;
  std::vector<double> list = {};  // replaces theta and the stretch

  double frequency(int pair) const {
    if (!list.empty()) return list[static_cast<std::size_t>(pair)];
    const double base = stretch == Stretch::ntk ? theta * std::pow(factor, width / (width - 2.0)) : theta;
    const double plain = std::pow(base, -2.0 * pair / width);
    const double slowed = std::clamp(share_slowed(pair, plain), 0.0, 1.0);
    return plain * (1 - slowed) + plain / factor * slowed;
  }

  double share_slowed(int pair, double plain) const {
    const double turns = original_length / (2 * std::numbers::pi);
    if (stretch == Stretch::llama3) return (4 - plain * turns) / 3;
    if (stretch != Stretch::yarn) return stretch == Stretch::linear ? 1 : 0;
    const double low = std::floor(width * std::log(turns / 32) / (2 * std::log(theta)));
    const double high = std::ceil(width * std::log(turns) / (2 * std::log(theta)));
    return (pair - low) / (high - low);
  }
};

class PlantedKernel {
 public:
  explicit PlantedKernel(const Planted& planted) : planted_(planted) {
    for (int pair = 0; pair < planted.width / 2; ++pair) {
      frequencies_.push_back(round_to(planted.table, planted.sign * planted.frequency(pair)));
    }
  }

  void operator()(float* head, std::ptrdiff_t position) const {
    const double time = round_to(planted_.positions, static_cast<double>(position) + planted_.shift);
    float* first = head + planted_.start;
    for (const double frequency : frequencies_) {
      float* const second = first + (planted_.interleaved ? 1 : planted_.width / 2);
      if (*first != 0 || *second != 0) turn(*first, *second, round_to(planted_.angles, time * frequency));
      first += planted_.interleaved ? 2 : 1;
    }
  }

 private:
  void turn(float& first, float& second, double angle) const {
    const auto cos = static_cast<float>(planted_.gain * std::cos(angle));
    const auto sin = static_cast<float>(planted_.gain * std::sin(angle));
    const float x = first, y = second;
    first = static_cast<float>(round_to(planted_.storage, x * cos - y * sin));
    second = static_cast<float>(round_to(planted_.storage, x * sin + y * cos));
  }

  Planted planted_;
  std::vector<double> frequencies_;
};

}  // namespace posenc::test::diagnose
