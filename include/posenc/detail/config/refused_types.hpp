// The types of transformers that are not read, each with the reason that its Error gives.
#pragma once

#include <cstddef>
#include <string_view>
#include <vector>

#include "traits.hpp"

namespace posenc::detail {

// clang-format off
inline constexpr RefusedTypes refused_types[] = {
  {"has no self-attention",
      "bit convnext convnextv2 dac dinov3_convnext efficientnet encodec fnet focalnet hgnet_v2 mobilenet_v1 "
      "mobilenet_v2 poolformer pp_lcnet pp_lcnet_v3 pp_lcnet_v4 pp_ocrv5_mobile_det pp_ocrv5_server_det "
      "pp_ocrv6_medium_det pp_ocrv6_small_det pp_ocrv6_tiny_rec regnet resnet rt_detr_resnet superpoint textnet "
      "univnet uvdoc vibevoice_acoustic_tokenizer"},
  {"has an M-RoPE that gives the two channels of a pair different axes", "hunyuan_vl hunyuan_vl_text"},
  {"turns the two channels of a pair by different angles", "vjepa2"},
  {"adds a bias by segment and position", "cpmant"},
  {"computes a relative bias from the hidden states", "inkling_mm_model inkling_text prophetnet wavlm"},
  {"has axial tables and hashed attention", "reformer"},
  {"scores queries against relative embeddings",
      "fastspeech2_conformer fastspeech2_conformer_with_hifigan funnel nemotron3_5_asr nemotron_asr_streaming "
      "parakeet_ctc parakeet_encoder parakeet_rnnt parakeet_tdt seamless_m4t seggpt sew-d speecht5 vits "
      "wav2vec2-conformer xlnet"},
  {"has no keys of its own, only those of the model that it drafts for", "gemma4_assistant gemma4_unified_assistant"},
  {"has deformable attention, which samples points and scores no keys",
      "d_fine deformable_detr deimv2 grounding-dino lw_detr mask2former mm-grounding-dino oneformer pp_doclayout_v2 "
      "pp_doclayout_v3 rf_detr rt_detr rt_detr_v2"},
  {"adds its positions in every layer, before the projections of q and k",
      "conditional_detr dab-detr detr maskformer table-transformer"},
  {"pools its keys or its queries within attention",
      "cvt efficientloftr glpn hiera levit pvt pvt_v2 sam2 sam2_video segformer"},
  {"has cosine attention, with a bias that a network computes", "swin2sr swinv2"},
  {"replaces or approximates the softmax over all keys", "autoformer informer mobilevitv2 mra swiftformer yoso"},
  {"sees a square of keys around each query", "dinat"},
  {"joins models whose configs must be read one by one", "nougat rag vision-text-dual-encoder"},
  {"has its layers in timm, and not in its config", "timm_backbone timm_wrapper"},
  {"has not been compared with its own code",
      "bark canary canine clvp depth_pro diffusion_gemma edgetam edgetam_video esmfold2 granite4_vision "
      "granite_speech5_ctc higgs_audio_v2_tokenizer layoutlmv2 layoutxlm lightglue lilt mobilevit "
      "muse_glimmer_assistant neomme neucodec patchtsmixer pe_audio_video pe_video pegasus_x perceiver pi0 "
      "sam3_lite_text sam3_tracker sam3_tracker_video seamless_m4t_v2 slanet slanext step3p7 superglue "
      "time_series_transformer timesfm2_5 tvp udop upernet xcodec2"},
};
// clang-format on

inline std::vector<std::string_view> words_in(std::string_view text) {
  std::vector<std::string_view> words;
  for (std::size_t first = text.find_first_not_of(' '); first != text.npos;) {
    const std::size_t end = text.find(' ', first);
    words.push_back(text.substr(first, end - first));
    first = text.find_first_not_of(' ', end);
  }
  return words;
}

}  // namespace posenc::detail
