// The softmax losses, as in cpu/scores.hpp. Scores are enlarged to the labels.
#ifndef SLDNET_GPU_SCORES_HPP_
#define SLDNET_GPU_SCORES_HPP_

#include <vector>

#include "label_sums.hpp"
#include "net/blob_tensor.hpp"

namespace sldnet::gpu {

// `full` has the scores' images and channels, and the labels' height and width.
std::vector<LabelSums> SumByLabel(const Blob& scores, const Blob& labels,
                                  Shape full, float ignored);

// Writes the scores' diff: `weight` times the gradient that `slopes` give.
void SumByLabelGradient(Blob* scores, const Blob& labels, Shape full,
                        float ignored, const std::vector<LabelSums>& slopes,
                        float weight);

}  // namespace sldnet::gpu

#endif  // SLDNET_GPU_SCORES_HPP_
