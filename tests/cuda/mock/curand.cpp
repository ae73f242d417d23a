#include <curand.h>

#include <algorithm>
#include <random>

#include "device.hpp"

struct curandGenerator_st {
  std::mt19937 engine;
};

namespace {

constexpr curandStatus_t kOk = CURAND_STATUS_SUCCESS;

template <typename T, typename Distribution>
curandStatus_t Draw(curandGenerator_t generator, T* values, size_t count,
                    Distribution distribution) {
  const mock::Access access;
  std::generate_n(mock::OnDevice(values, count), count,
                  [&] { return distribution(generator->engine); });
  return kOk;
}

}  // namespace

curandStatus_t curandCreateGenerator(curandGenerator_t* g, curandRngType_t) {
  *g = new curandGenerator_st;
  return kOk;
}
curandStatus_t curandDestroyGenerator(curandGenerator_t g) {
  delete g;
  return kOk;
}
curandStatus_t curandSetPseudoRandomGeneratorSeed(curandGenerator_t g,
                                                  unsigned long long seed) {
  g->engine.seed(seed);
  return kOk;
}
curandStatus_t curandSetGeneratorOffset(curandGenerator_t, unsigned long long) {
  return kOk;
}
curandStatus_t curandGenerate(curandGenerator_t g, unsigned* x, size_t n) {
  return Draw(g, x, n, std::uniform_int_distribution<unsigned>());
}
curandStatus_t curandGenerateUniform(curandGenerator_t g, float* x, size_t n) {
  return Draw(g, x, n, std::uniform_real_distribution<float>());
}
curandStatus_t curandGenerateUniformDouble(curandGenerator_t g, double* x,
                                           size_t n) {
  return Draw(g, x, n, std::uniform_real_distribution<double>());
}
curandStatus_t curandGenerateNormal(curandGenerator_t g, float* x, size_t n,
                                    float mean, float deviation) {
  return Draw(g, x, n, std::normal_distribution(mean, deviation));
}
curandStatus_t curandGenerateNormalDouble(curandGenerator_t g, double* x,
                                          size_t n, double mean,
                                          double deviation) {
  return Draw(g, x, n, std::normal_distribution(mean, deviation));
}
