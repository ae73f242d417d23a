#ifndef SLDNET_DATA_LABELS_HPP_
#define SLDNET_DATA_LABELS_HPP_

#include <google/protobuf/repeated_field.h>

#include <string>

namespace sldnet {

using Labels = google::protobuf::RepeatedPtrField<std::string>;

// How `found` differs from the net's labels. Empty if it does not, or if either
// list is unknown.
inline std::string LabelDifference(const Labels& found, const Labels& net) {
  if (found.empty() || net.empty()) return "";
  if (found.size() != net.size()) {
    return "it has " + std::to_string(found.size()) + " and the net has " +
           std::to_string(net.size());
  }
  for (int i = 0; i < net.size(); ++i) {
    if (found[i] == net[i]) continue;
    return "its label " + std::to_string(i) + " is \"" + found[i] +
           "\" and the net's is \"" + net[i] + "\"";
  }
  return "";
}

}  // namespace sldnet

#endif  // SLDNET_DATA_LABELS_HPP_
