#include "solver/state.hpp"

#include <zlib.h>

#include <algorithm>

#include "data/seekable.hpp"
#include "solver/weights.hpp"

namespace sldnet {
namespace {

// Such a blob, like a frozen parameter's history, stands for zeros.
template <typename Dtype>
bool IsUnallocated(const caffe::Blob<Dtype>& blob) {
  return blob.data()->head() == caffe::SyncedMemory::UNINITIALIZED;
}

bool IsZero(const caffe::BlobProto& blob) {
  return blob.double_data().empty() &&
         std::none_of(blob.data().begin(), blob.data().end(),
                      [](float value) { return value != 0; });
}

}  // namespace

fs::path FindModel(const fs::path& state, const fs::path& named) {
  const fs::path beside = state.parent_path() / named.filename();
  return fs::exists(beside) || !fs::exists(named) ? beside : named;
}

template <typename Dtype>
void State<Dtype>::Save(const caffe::SolverState& state, const History& history,
                        const fs::path& file, AtomicFiles* files) {
  MessageWriter writer(file, files);
  writer.Append(state);
  caffe::SolverState part;
  for (const auto& blob : history) {
    part.Clear();
    const caffe::Blob<Dtype> zeros(blob->shape());
    (IsUnallocated(*blob) ? zeros : *blob).ToProto(part.add_history());
    writer.Append(part);
  }
  writer.Finish();
}

template <typename Dtype>
caffe::SolverState State<Dtype>::Load(const fs::path& file, Net* net,
                                      const History& history) {
  caffe::SolverState state;
  ReadBinary(file, "solver state", &state);
  Require(state.has_iter(), file.string(),
          ": is not a solver state. Resume from a .solverstate file.");
  const auto fits = [](const caffe::BlobProto& saved, const auto& blob) {
    return blob->ShapeEquals(saved) &&
           saved.data_size() + saved.double_data_size() == blob->count();
  };
  Require(std::equal(state.history().begin(), state.history().end(),
                     history.begin(), history.end(), fits),
          file.string(),
          ": is cut short, or is for another backbone, other labels or another "
          "type of solver.");
  if (state.has_learned_net()) {
    Weights<Dtype>::Load(FindModel(file, state.learned_net()),
                         Fill::kEveryLayer, net);
  }
  for (int i = 0; i < history.size(); ++i) {
    if (!IsUnallocated(*history[i]) || !IsZero(state.history(i))) {
      history[i]->FromProto(state.history(i), /*reshape=*/false);
    }
    // Freed as we go, or resuming would set the run's peak memory.
    caffe::BlobProto().Swap(state.mutable_history(i));
  }
  state.clear_history();
  return state;
}

template <typename Dtype>
std::string State<Dtype>::FindNotFinite(const Net& net) {
  for (const auto& layer : net.layers()) {
    for (const auto& blob : layer->blobs()) {
      if (!IsFinite(blob->cpu_data(), blob->count())) {
        return "a weight of " + layer->layer_param().name();
      }
    }
  }
  return "";
}

template <typename Dtype>
std::uint32_t State<Dtype>::Digest(const caffe::SolverParameter& settings,
                                   const Net& net) {
  std::string all = settings.SerializeAsString();
  for (const auto& layer : net.layers()) {
    all += layer->layer_param().SerializeAsString();
    if (const auto* data = dynamic_cast<const Seekable*>(layer.get())) {
      all += data->fingerprint();
    }
  }
  return crc32_z(0, reinterpret_cast<const Bytef*>(all.data()), all.size());
}

template struct State<float>;
template struct State<double>;

}  // namespace sldnet
