// Our softmax losses depend on an image's scores only through four sums for
// each label.
#ifndef SLDNET_LABEL_SUMS_HPP_
#define SLDNET_LABEL_SUMS_HPP_

#include "sampling.hpp"

namespace sldnet {

// Also holds a loss's slope for each sum. p is the label's probability.
struct LabelSums {
  float pixels = 0;     // Those that have the label.
  float surprise = 0;   // -log p, over them.
  float overlap = 0;    // p, over them.
  float predicted = 0;  // p, over all pixels that are not ignored.

  SLDNET_ANY_DEVICE void operator+=(const LabelSums& other) {
    pixels += other.pixels;
    surprise += other.surprise;
    overlap += other.overlap;
    predicted += other.predicted;
  }

  // Of slopes: that of the loss for log p, through a pixel that has the label,
  // leaving out `predicted`.
  SLDNET_ANY_DEVICE float Pull(float p) const { return overlap * p - surprise; }
};

}  // namespace sldnet

#endif  // SLDNET_LABEL_SUMS_HPP_
