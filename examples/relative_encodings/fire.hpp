// FIRE (Li et al. 2023, arXiv 2310.04418), for causal attention: a small net turns a share of the context into a bias.
//
//   score += net(psi(query - key) / psi(max(query, threshold)))[head],   psi(x) = ln(1 + c x)
//
// A ReLU net of one input is piecewise linear. The constructor finds its pieces, so a score costs one multiply-add
// whatever the net's size. The net is then fixed: q, k and v have gradients, and it has none.
#pragma once

#include <posenc/posenc.hpp>

#include <algorithm>
#include <cmath>
#include <string>
#include <vector>

namespace example {

/// As in torch.nn.Linear. The constructor keeps no view.
struct FireLayer {
  posenc::View<const float, 2> weight;  ///< [outputs, inputs]
  posenc::View<const float, 1> bias;    ///< [outputs]
};

struct FireOptions {
  std::vector<FireLayer> layers = {};  ///< from one input to an output for each head, with a ReLU between two layers
  posenc::Index max_length = 0;        ///< positions lie in [0, max_length); it sizes a table and changes no score
  double c = 0.1, threshold = 512;
};

template <class T = float>
class Fire {
  using Index = posenc::Index;

 public:
  using Scalar = T;
  static constexpr posenc::Stages stages = posenc::Stages::tile;

  explicit Fire(const FireOptions& options) {
    using std::to_string;
    require(options.max_length >= 1 && options.max_length <= 1 << 24,
            "max_length must be between 1 and 2^24, got " + to_string(options.max_length));
    require(options.c >= 1e-9 && options.c <= 1e9, "c must be between 1e-9 and 1e9, got " + to_string(options.c));
    require(options.threshold >= 1, "threshold must be at least 1, got " + to_string(options.threshold));
    require(!options.layers.empty(), "layers must hold at least one, got 0");
    const auto psi = [&](double x) { return std::log1p(options.c * x); };
    psi_.resize(options.max_length);
    inverse_psi_.resize(options.max_length);
    for (Index i = 0; i < options.max_length; ++i) {
      psi_(i) = static_cast<Scalar>(psi(static_cast<double>(i)));
      inverse_psi_(i) = static_cast<Scalar>(1 / psi(std::max(static_cast<double>(i), options.threshold)));
    }

    std::vector<Piece> pieces = {{.start = 0, .end = 1, .lines = {{.slope = 1, .at_zero = 0}}}};
    for (const FireLayer& layer : options.layers) {
      if (&layer != &options.layers.front()) pieces = after_relu(pieces);
      for (Piece& piece : pieces) piece.lines = after_layer(piece.lines, layer);
    }
    heads_ = std::ssize(pieces.front().lines);
    pieces_ = pieces.size();
    pieces.back().end = 2;  // a share may be 1, or a rounding more
    for (std::size_t head = 0; head < pieces.front().lines.size(); ++head) {
      for (const auto& [start, end, lines] : pieces) {
        segments_.push_back({Scalar(start), Scalar(end), Scalar(lines[head].slope), Scalar(lines[head].at_zero)});
      }
    }
  }

  /// Not `relative`: the bias also depends on where the query stands.
  posenc::Limits limits() const { return {.heads = heads_, .max_length = psi_.size(), .whole_positions = true}; }

  /// A key after its query gets the bias of distance 0.
  void encode_tile(const posenc::BiasTile<Scalar>& tile) const {
    const bool consecutive = tile.keys().consecutive();
    const auto first_key = static_cast<Index>(tile.keys().position(0));
    const Segment* found = &segments_[static_cast<std::size_t>(tile.head()) * pieces_];
    Segment line = *found;
    for (Index query = 0; query < tile.query_count(); ++query) {
      const auto query_at = static_cast<Index>(tile.queries().position(query));
      const Scalar inverse = inverse_psi_(query_at);
      for (Index key = 0; key < tile.key_count(); ++key) {
        const Index key_at = consecutive ? first_key + key : static_cast<Index>(tile.keys().position(key));
        const Scalar share = psi_(std::max<Index>(query_at - key_at, 0)) * inverse;
        // Neighbours have nearly the same share, so the last segment is seldom far off.
        while (share < line.start) line = *--found;
        while (share >= line.end) line = *++found;
        tile.add(query, key, line.slope * share + line.at_zero);
      }
    }
  }

  /// It opts in to the gradients of q, k and v.
  void encode_tile_backward(const posenc::BiasTile<Scalar>&, const posenc::TileGradients<Scalar>&) const {}

 private:
  struct Line {
    double slope, at_zero;
  };

  /// For inputs from start to end, each unit of a layer is a line.
  struct Piece {
    double start, end;
    std::vector<Line> lines;
  };

  /// One head's part of a piece of the last layer.
  struct Segment {
    Scalar start, end, slope, at_zero;
  };

  static void require(bool holds, const std::string& rule) {
    if (!holds) throw posenc::Error("Fire: " + rule);
  }

  static std::vector<Line> after_layer(const std::vector<Line>& lines, const FireLayer& layer) {
    const Index outputs = layer.weight.extent(0), inputs = layer.weight.extent(1);
    require(inputs == std::ssize(lines),
            "a layer must take " + std::to_string(lines.size()) + " inputs, got " + std::to_string(inputs));
    require(outputs >= 1 && outputs == layer.bias.extent(0), "a layer must have outputs and a bias for each, got " +
                                                                 std::to_string(outputs) + " and " +
                                                                 std::to_string(layer.bias.extent(0)));
    std::vector<Line> result;
    for (Index unit = 0; unit < outputs; ++unit) {
      Line& sum = result.emplace_back(Line{0, layer.bias(unit)});
      for (std::size_t input = 0; input < lines.size(); ++input) {
        const double weight = layer.weight(unit, input);
        sum = {sum.slope + weight * lines[input].slope, sum.at_zero + weight * lines[input].at_zero};
      }
    }
    return result;
  }

  /// Cuts each piece wherever a unit crosses 0.
  static std::vector<Piece> after_relu(const std::vector<Piece>& pieces) {
    std::vector<Piece> result;
    for (const Piece& piece : pieces) {
      for (double start = piece.start; start < piece.end; start = result.back().end) {
        Piece& part = result.emplace_back(Piece{start, piece.end, piece.lines});
        for (const Line& line : part.lines) {
          const double root = line.slope == 0 ? start : -line.at_zero / line.slope;
          if (root > start) part.end = std::min(part.end, root);
        }
        for (Line& line : part.lines) {
          if (line.slope * (start + part.end) / 2 + line.at_zero < 0) line = {0, 0};
        }
      }
    }
    return result;
  }

  Index heads_ = 0;
  Eigen::VectorX<Scalar> psi_, inverse_psi_;  // by distance, and by the query's position
  std::size_t pieces_ = 0;
  std::vector<Segment> segments_;  // [heads, pieces]
};

static_assert(posenc::DifferentiableEncoding<Fire<>>);

}  // namespace example
