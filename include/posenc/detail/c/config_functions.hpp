// The functions of posenc.h for a model's config. That of a config.json works only where POSENC_WITH_JSON is defined,
// as the library must build with Eigen alone.
#pragma once

#include "../../gguf.hpp"
#include "config.hpp"

#if defined(POSENC_WITH_JSON)
#include "../../hf.hpp"
#endif

namespace posenc::detail::c {

inline PosencConfig* load_hf_config([[maybe_unused]] const std::filesystem::path& path,
                                    [[maybe_unused]] const PosencHfConfigOptions& given) {
#if defined(POSENC_WITH_JSON)
  const auto text = [](const char* field) { return field == nullptr ? "" : field; };
  return new PosencConfig(hf::Config::load(path, {.treat_as = text(given.treat_as), .tower = text(given.tower)}));
#else
  throw Unsupported("the library must have been built with nlohmann/json and POSENC_WITH_JSON, got one without");
#endif
}

// NOLINTBEGIN(misc-definitions-in-headers)
extern "C" {

PosencStatus posenc_hf_config_load(const char* path, const PosencHfConfigOptions* options, PosencConfig** config) {
  return guarded(__func__, [&] {
    PosencConfig*& handle = required("config", config);
    handle = load_hf_config(path_of(path), read_options(options));
  });
}

PosencStatus posenc_gguf_config_load(const char* path, PosencConfig** config) {
  return guarded(__func__, [&] {
    PosencConfig*& handle = required("config", config);
    handle = new PosencConfig(posenc::gguf::Config::load(path_of(path)));
  });
}

void posenc_config_destroy(PosencConfig* config) { delete config; }

PosencStatus posenc_config_model_type(const PosencConfig* config, const char** type) {
  return guarded(__func__, [&] { required("type", type) = required("config", config).model_type().c_str(); });
}

PosencStatus posenc_config_notes(const PosencConfig* config, const char** notes) {
  return guarded(__func__, [&] { required("notes", notes) = text_or_null(required("config", config).all_notes); });
}

PosencStatus posenc_config_stacks(const PosencConfig* config, int64_t* stacks) {
  return guarded(__func__, [&] {
    int64_t sum = 0;
    for (const hf::Stack stack : required("config", config).stacks()) {
      sum += stack == hf::Stack::encoder ? posenc_encoder : posenc_decoder;
    }
    required("stacks", stacks) = sum;
  });
}

PosencStatus posenc_config_layers(const PosencConfig* config, int64_t stack, int64_t* layers) {
  return guarded(__func__, [&] { required("layers", layers) = required("config", config).layers(stack_of(stack)); });
}

PosencStatus posenc_config_has_attention(const PosencConfig* config, int64_t stack, int64_t index, int64_t* flag) {
  return guarded(__func__,
                 [&] { required("flag", flag) = required("config", config).has_attention(index, stack_of(stack)); });
}

PosencStatus posenc_config_layer(const PosencConfig* config, int64_t stack, int64_t index, PosencLayer* layer) {
  return guarded(__func__, [&] {
    const PosencConfig& model = required("config", config);
    PosencLayer known = read_layer(layer);
    if (is_double(known.scalar)) {
      fill_layer(model.layer<double>(index, stack_of(stack)), known);
    } else {
      fill_layer(model.layer<float>(index, stack_of(stack)), known);
    }
    write_options(known, layer);
  });
}

PosencStatus posenc_layer_attention_options(const PosencLayer* layer, const PosencTensor* sink_logits,
                                            PosencAttentionOptions* options) {
  return guarded(__func__, [&] {
    const PosencLayer own = read_layer(layer);
    PosencAttentionOptions known = read_options(&required("options", options));
    check_reaches("options", known.struct_size, offsetof(PosencAttentionOptions, sink_logits));
    check(own.heads > 0, "layer must have been filled by posenc_config_layer, got one of {} heads", own.heads);
    check_attends(own, sink_logits);
    known.causal = own.causal, known.window = own.window, known.chunk = own.chunk, known.softcap = own.softcap;
    known.scale = &layer->scale;
    known.sink_logits = sink_logits;
    write_options(known, options);
  });
}

}  // extern "C"
// NOLINTEND(misc-definitions-in-headers)

}  // namespace posenc::detail::c
