#include "solver/weights.hpp"

#include <hdf5.h>

#include <boost/algorithm/string/join.hpp>
#include <set>

#include "caffe/util/upgrade_proto.hpp"
#include "data/labels.hpp"

namespace sldnet {
namespace {

using caffe::BlobProto;
using caffe::LayerParameter;
using caffe::ModelParameter;
using caffe::NetParameter;

const ModelParameter& ModelOf(const NetParameter& saved) {
  for (const LayerParameter& layer : saved.layer()) {
    if (layer.has_model_param()) return layer.model_param();
  }
  return ModelParameter::default_instance();
}

template <typename Dtype>
const ModelParameter& ModelOf(const caffe::Net<Dtype>& net) {
  for (const auto& layer : net.layers()) {
    const LayerParameter& param = layer->layer_param();
    if (param.has_model_param()) return param.model_param();
  }
  return ModelParameter::default_instance();
}

// Why a file that describes itself as `saved` may not fit `wanted`.
std::string LikelyCause(const ModelParameter& saved,
                        const ModelParameter& wanted) {
  if (saved.has_backbone() && wanted.has_backbone() &&
      saved.backbone() != wanted.backbone()) {
    return "it is for the backbone " + saved.backbone() + ", not " +
           wanted.backbone();
  }
  const std::string labels = LabelDifference(saved.label(), wanted.label());
  return labels.empty() ? "it is for another backbone or other labels"
                        : "it is for other labels: " + labels;
}

template <typename Dtype>
bool Fits(const LayerParameter& saved, caffe::Layer<Dtype>* layer) {
  return std::equal(
      saved.blobs().begin(), saved.blobs().end(), layer->blobs().begin(),
      layer->blobs().end(),
      [](const BlobProto& from, auto& to) { return to->ShapeEquals(from); });
}

template <typename Dtype>
bool IsSound(const LayerParameter& saved, caffe::Layer<Dtype>* layer) {
  for (int i = 0; i < saved.blobs_size(); ++i) {
    const auto& floats = saved.blobs(i).data();
    const auto& doubles = saved.blobs(i).double_data();
    if (std::max(floats.size(), doubles.size()) != layer->blobs()[i]->count() ||
        !IsFinite(floats.data(), floats.size()) ||
        !IsFinite(doubles.data(), doubles.size())) {
      return false;
    }
  }
  return true;
}

template <typename Dtype>
void CheckFit(const std::string& file, const NetParameter& saved, Fill fill,
              const caffe::Net<Dtype>& net) {
  const std::string cause = LikelyCause(ModelOf(saved), ModelOf(net));
  std::set<std::string> filled;
  for (const LayerParameter& source : saved.layer()) {
    if (!net.has_layer(source.name())) continue;
    caffe::Layer<Dtype>* layer = net.layer_by_name(source.name()).get();
    Require(Fits(source, layer), file, ": ", cause, ". Its layer ",
            source.name(), " has another shape than the net's.");
    // Only a compact file's blobs have fields that Caffe does not know.
    Require(source.blobs().empty() || source.blobs(0).unknown_fields().empty(),
            file,
            ": is a compact model, which Caffe cannot read. Expand it with "
            "`sldnet convert --weights FILE --out FILE`.");
    Require(IsSound(source, layer), file, ": is damaged. Its layer ",
            source.name(), " has values that are missing or not finite.");
    if (!source.blobs().empty()) filled.insert(source.name());
  }

  std::vector<std::string> unfilled;
  for (const auto& layer : net.layers()) {
    const std::string& name = layer->layer_param().name();
    if (!layer->blobs().empty() && !filled.count(name))
      unfilled.push_back(name);
  }
  if (unfilled.empty()) {
    // The classifier is among the layers, and would name things wrongly.
    Require(
        LabelDifference(ModelOf(saved).label(), ModelOf(net).label()).empty(),
        file, ": ", cause,
        ". To start from it anyway, rename the net's classifier.");
    return;
  }
  Require(!filled.empty(), file, ": ", cause,
          ". None of its layers is in the net.");
  Require(fill == Fill::kSomeLayers, file, ": is cut short, or ", cause,
          ". It lacks the layer ", unfilled.front(), ".");
  LOG(INFO) << file << " fills " << filled.size() << " layers, and not these "
            << unfilled.size() << ": " << boost::join(unfilled, ", ");
}

}  // namespace

template <typename Dtype>
void Weights<Dtype>::Load(const fs::path& file, Fill fill, Net* net) {
  // HDF5 prints a trace for a file that it cannot open.
  if (fs::is_regular_file(file) && std::ifstream(file) &&
      H5Fis_hdf5(file.c_str()) > 0) {
    return net->CopyTrainedLayersFromHDF5(file);
  }
  NetParameter saved;
  ReadBinary(file, "caffemodel", &saved);
  caffe::UpgradeNetAsNeeded(file, &saved);
  Require(!saved.layer().empty(), file.string(), ": is not a caffemodel.");
  CheckFit(file, saved, fill, *net);
  net->CopyTrainedLayersFrom(saved);
}

template <typename Dtype>
void Weights<Dtype>::Save(const Net& net, bool with_diffs, const fs::path& file,
                          AtomicFiles* files) {
  MessageWriter writer(file, files);
  NetParameter part;
  part.set_name(net.name());
  writer.Append(part);
  for (const auto& layer : net.layers()) {
    part.Clear();
    layer->ToProto(part.add_layer(), with_diffs);
    writer.Append(part);
  }
  writer.Finish();
}

template <typename Dtype>
void Weights<Dtype>::RequireFrozenStatistics(const Net& net) {
  for (const auto& layer : net.layers()) {
    const LayerParameter& param = layer->layer_param();
    if (param.type() != "BatchNorm") continue;
    Require(!param.batch_norm_param().use_global_stats() ||
                layer->blobs()[2]->cpu_data()[0] != 0,
            "Layer ", param.name(),
            " is frozen, and no weights gave it statistics. Name starting "
            "weights for this backbone, in the solver or with -weights.");
  }
}

template struct Weights<float>;
template struct Weights<double>;

}  // namespace sldnet
