// A mock of two CUDA devices, so that the GPU code runs on a machine with none.
// The .cu files are compiled as C++, and their threads run one after the other.
// It checks arithmetic, indices and copies. It says nothing of races, of speed,
// or of what NVIDIA's libraries really accept.
#ifndef SLDNET_MOCK_DEVICE_HPP_
#define SLDNET_MOCK_DEVICE_HPP_

#include <cstddef>

namespace mock {

// Device memory can be touched only while one of these exists.
class Access {
 public:
  Access();
  Access(const Access&) = delete;
  ~Access();
};

void Expect(bool condition, const char* rule);
void ExpectOnDevice(const void* memory, std::size_t bytes);

template <typename T>
T* OnDevice(T* values, std::size_t count) {
  ExpectOnDevice(values, count * sizeof(T));
  return values;
}

}  // namespace mock

#endif  // SLDNET_MOCK_DEVICE_HPP_
