// PlannedModel: the members that the configs of every format share. hf.hpp says what they give.
#pragma once

#include <algorithm>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "plan.hpp"

namespace posenc::detail {

class PlannedModel {
  using Stack = hf::Stack;

 public:
  // Copies share the plan, so they cannot fail. A move is a copy too, and leaves the source as it was.
  PlannedModel(const PlannedModel&) = default;
  PlannedModel& operator=(const PlannedModel&) = default;

  const std::string& model_type() const& { return model_->type; }
  std::string model_type() && { return model_->type; }

  std::vector<Stack> stacks() const {
    std::vector<Stack> all;
    for (const StackPlan& plan : model_->stacks) all.push_back(plan.stack);
    return all;
  }

  Index layers(std::optional<Stack> stack = {}) const { return std::ssize(plans(Check(calls_.layers), stack)); }

  bool has_attention(Index index, std::optional<Stack> stack = {}) const {
    return plan(Check(calls_.has_attention), index, stack).has_attention;
  }

  template <Arithmetic Scalar = float>
  hf::Layer<Scalar> layer(Index index, std::optional<Stack> stack = {}) const {
    const Check check(calls_.layer);
    const LayerPlan& found = plan(check, index, stack);
    check(found.refusal.empty(), "layer {} of {} {}", index, model_->type, found.refusal);
    return build_layer<Scalar>(found);
  }

  const std::vector<std::string>& notes() const& { return model_->notes; }
  std::vector<std::string> notes() && { return model_->notes; }

 protected:
  /// What errors call the members.
  struct Calls {
    const char *layers, *has_attention, *layer;
  };

  PlannedModel(ModelPlan plan, const Calls& calls)
      : model_(std::make_shared<const ModelPlan>(std::move(plan))), calls_(calls) {}
  ~PlannedModel() = default;

 private:
  const std::vector<LayerPlan>& plans(const Check& check, std::optional<Stack> stack) const {
    check(stack || model_->stacks.size() == 1,
          "{} has two stacks, so stack must be Stack::encoder or Stack::decoder, got none", model_->type);
    const auto found = std::find_if(model_->stacks.begin(), model_->stacks.end(),
                                    [&](const StackPlan& plan) { return !stack || plan.stack == *stack; });
    check(found != model_->stacks.end(), "stack must be one that {} has, got {}", model_->type,
          stack == Stack::encoder ? "Stack::encoder" : "Stack::decoder");
    return found->layers;
  }

  const LayerPlan& plan(const Check& check, Index index, std::optional<Stack> stack) const {
    const std::vector<LayerPlan>& all = plans(check, stack);
    check.between("layer", index, 0, std::ssize(all) - 1);
    return all[to_size(index)];
  }

  std::shared_ptr<const ModelPlan> model_;
  Calls calls_;
};

}  // namespace posenc::detail
