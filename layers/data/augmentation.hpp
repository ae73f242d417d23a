#ifndef SLDNET_DATA_AUGMENTATION_HPP_
#define SLDNET_DATA_AUGMENTATION_HPP_

#include <vector>

#include "caffe/proto/caffe.pb.h"
#include "data/picture.hpp"
#include "seeds.hpp"

namespace sldnet {

// How one sample is changed. A photo is fitted to the frame, keeping its shape,
// and then zoomed, mirrored, turned and shifted about the frame's centre.
struct Augmentation {
  Augmentation(const caffe::PairDataParameter& limits, KeyedRandom random);

  bool mirror;
  double zoom, radians;
  double down, right;  // As shares of the frame's size.
  float brightness, contrast, saturation;
  bool plain_background;
  Colour background{};
};

// Writes the frame's three normalised planes. They are 0, which is the mean,
// outside the photo. `scratch` only saves allocating. The mask is read only
// for a plain background.
void DrawPhoto(const Picture& photo, const Picture& mask,
               const Augmentation& change, const caffe::ModelParameter& model,
               std::vector<Colour>* scratch, float* planes);

// Writes the frame's labels, kIgnoreLabel outside the mask. Every value in the
// mask must be that or an index into header.label.
void DrawMask(const Picture& mask, const Augmentation& change,
              const caffe::ModelParameter& model,
              const caffe::PairsHeader& header, float* plane);

}  // namespace sldnet

#endif  // SLDNET_DATA_AUGMENTATION_HPP_
