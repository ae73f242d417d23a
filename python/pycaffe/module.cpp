#include <mutex>

#include "binding.hpp"
#include "caffe/util/benchmark.hpp"
#include "cpu/parallel.hpp"
#include "gpu/device.hpp"

namespace pycaffe {
namespace {

using caffe::Caffe;

void BindError(nb::module_& module) {
  PyObject* type = PyErr_NewExceptionWithDoc(
      "caffe.Error", "Caffe refused a file, a setting or a shape.",
      PyExc_RuntimeError, nullptr);
  module.attr("Error") = nb::handle(type);
  nb::register_exception_translator(
      [](const std::exception_ptr& thrown, void* type) {
        try {
          std::rethrow_exception(thrown);
        } catch (const sldnet::Error& error) {
          // A file's name in the message need not be UTF-8.
          const auto text = nb::steal(PyUnicode_DecodeFSDefault(error.what()));
          PyErr_SetObject(static_cast<PyObject*>(type), text.ptr());
        }
      },
      type);
}

void InitLog(std::optional<int> level, std::optional<bool> to_stderr) {
  if (level) FLAGS_minloglevel = *level;
  if (to_stderr) FLAGS_logtostderr = *to_stderr;
  static std::once_flag once;  // glog aborts on a second call.
  std::call_once(once, [] { google::InitGoogleLogging(""); });
}

void BindSettings(nb::module_& module) {
  module.def("init_log", &InitLog, "level"_a = nb::none(),
             "stderr"_a = nb::none());
  module.def("log", [](const std::string& text) { LOG(INFO) << text; });
  module.def("set_mode_cpu", [] { Caffe::set_mode(Caffe::CPU); });
  module.def("set_mode_gpu", [] { Caffe::set_mode(Caffe::GPU); });
  module.def("set_device", &Caffe::SetDevice);
  module.def("current_gpu", &sldnet::gpu::Current);
  module.def("set_random_seed", &Caffe::set_random_seed);
  module.def("synchronize", &sldnet::gpu::Synchronize, WithoutGil());
  module.def("solver_count", &Caffe::solver_count);
  module.def("set_solver_count", &Caffe::set_solver_count);
  module.def("solver_rank", &Caffe::solver_rank);
  module.def("set_solver_rank", &Caffe::set_solver_rank);
  module.def("set_multiprocess", &Caffe::set_multiprocess);
  module.def("has_native_bf16", &sldnet::HasNativeBf16);
}

}  // namespace
}  // namespace pycaffe

NB_MODULE(_caffe, module) {
  using namespace pycaffe;
  // Scripts rightly leave nets alive at exit.
  nb::set_leak_warnings(false);
  module.attr("__version__") = AS_STRING(CAFFE_VERSION);
  BindError(module);
  BindSettings(module);
  BindBlob(module);
  BindLayer(module);
  BindNet(module);
  BindSolver(module);
  nb::class_<caffe::Timer>(module, "Timer")
      .def(nb::init<>())
      .def("start", &caffe::Timer::Start)
      .def("stop", &caffe::Timer::Stop)
      .def_prop_ro("ms", &caffe::Timer::MilliSeconds);
}
