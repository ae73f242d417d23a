// What a net does with its last, small map of scores: enlarge it, and take the
// softmax, the loss or the best label. The enlarged scores would be mostly
// memory traffic, so they exist only as one short run of pixels at a time.
#ifndef SLDNET_CPU_SCORES_HPP_
#define SLDNET_CPU_SCORES_HPP_

#include <vector>

#include "cpu/tensor.hpp"
#include "label_sums.hpp"

namespace sldnet {

// fp32 scores, seen at another size, which may be their own.
struct EnlargedScores {
  Tensor small;
  Index height, width;
  bool align_corners;
};

// Both write Caffe's own layout.
void BestLabels(const EnlargedScores& scores, float* labels);
void Probabilities(const EnlargedScores& scores, float* probabilities);

// The sum of -log p(label) over the pixels whose label is not `ignored`; the
// others' labels must be in range. Unless `gradient` is null, it receives that
// sum's gradient for the small scores.
double CrossEntropy(const EnlargedScores& scores, const float* labels,
                    float ignored, Tensor* gradient);

// For each image and label, under the same rule for labels.
std::vector<LabelSums> SumByLabel(const EnlargedScores& scores,
                                  const float* labels, float ignored);
// The small scores' gradient, given a loss's slope for each of those sums.
Tensor SumByLabelGradient(const EnlargedScores& scores, const float* labels,
                          float ignored, const std::vector<LabelSums>& slopes);

}  // namespace sldnet

#endif  // SLDNET_CPU_SCORES_HPP_
