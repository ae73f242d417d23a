// Loading and saving weights. Stock Caffe takes a file that matches no layer,
// and learns of a wrong one only when it is half copied.
#ifndef SLDNET_SOLVER_WEIGHTS_HPP_
#define SLDNET_SOLVER_WEIGHTS_HPP_

#include <cmath>

#include "caffe/net.hpp"
#include "files.hpp"

namespace sldnet {

template <typename Dtype>
bool IsFinite(const Dtype* values, int count) {
  int bad = 0;  // Counting vectorises, where stopping early would not.
  for (int i = 0; i < count; ++i) bad += !std::isfinite(values[i]);
  return bad == 0;
}

enum class Fill { kSomeLayers, kEveryLayer };

template <typename Dtype>
struct Weights {
  using Net = caffe::Net<Dtype>;

  // Copies the layers of the same name from `file`. If that is damaged, or was
  // made for another net or other labels, it throws and leaves `net` as it was.
  static void Load(const fs::path& file, Fill fill, Net* net);

  // Writes what Net::ToProto would, one layer at a time.
  static void Save(const Net& net, bool with_diffs, const fs::path& file,
                   AtomicFiles* files);

  // Frozen BatchNorm without statistics multiplies by 316, and says nothing.
  static void RequireFrozenStatistics(const Net& net);
};

}  // namespace sldnet

#endif  // SLDNET_SOLVER_WEIGHTS_HPP_
