#include "binding.hpp"
#include "caffe/sgd_solvers.hpp"
#include "caffe/util/upgrade_proto.hpp"

namespace pycaffe {
namespace {

using caffe::SolverParameter;
using Solver = caffe::Solver<float>;
using SGDSolver = caffe::SGDSolver<float>;

SolverParameter ReadSolver(nb::handle source) {
  if (IsMessage(source)) return FromPython<SolverParameter>(source);
  SolverParameter param;
  caffe::ReadSolverParamsFromTextFileOrDie(ToPath(source), &param);
  return param;
}

class StepCallback : public Solver::Callback {
 public:
  StepCallback(nb::handle on_start, nb::handle on_gradients_ready)
      : on_start_(nb::borrow(on_start)),
        on_gradients_ready_(nb::borrow(on_gradients_ready)) {}

 protected:
  void on_start() override {
    const nb::gil_scoped_acquire gil;
    on_start_();
  }

  void on_gradients_ready() override {
    const nb::gil_scoped_acquire gil;
    on_gradients_ready_();
  }

 private:
  nb::object on_start_, on_gradients_ready_;
};

template <typename Type, typename Base = SGDSolver>
auto BindSolverType(nb::module_& module, const char* name) {
  return nb::class_<Type, Base>(module, name)
      .def("__init__", [](Type* solver, nb::handle source) {
        new (solver) Type(ReadSolver(source));
      });
}

// As upstream without NCCL: the name exists, and does nothing.
struct Nccl {
  Nccl(const Solver&, const std::string&) {}
};

}  // namespace

void BindSolver(nb::module_& module) {
  nb::class_<SolverParameter>(module, "SolverParameter")
      .def_prop_ro("max_iter", &SolverParameter::max_iter)
      .def_prop_ro("display", &SolverParameter::display)
      .def_prop_ro("layer_wise_reduce", &SolverParameter::layer_wise_reduce)
      .def_prop_rw("base_lr", &SolverParameter::base_lr,
                   &SolverParameter::set_base_lr);

  nb::class_<Solver>(module, "Solver", nb::dynamic_attr(),
                     nb::is_weak_referenceable())
      .def_prop_ro("net", &Solver::net)
      .def_prop_ro("test_nets", &Solver::test_nets)
      .def_prop_ro("iter", &Solver::iter)
      .def_prop_ro("param", &Solver::param)
      .def_prop_ro("smoothed_loss", &Solver::smoothed_loss)
      .def("add_callback",
           [](Solver& solver, nb::callable start, nb::callable ready) {
             solver.add_callback(new StepCallback(start, ready));
           })
      .def(
          "solve",
          [](Solver& solver, const std::optional<Path>& state) {
            solver.Solve(state ? state->c_str() : nullptr);
          },
          "resume_file"_a = nb::none(), WithoutGil())
      .def("step", &Solver::Step, WithoutGil())
      .def("restore", [](Solver& solver,
                         const Path& state) { solver.Restore(state.c_str()); })
      .def("snapshot", &Solver::Snapshot, WithoutGil())
      .def("share_weights",
           [](Solver& solver, Net& net) {
             net.ShareTrainedLayersWith(solver.net().get());
           })
      .def("apply_update", &Solver::ApplyUpdate, WithoutGil());

  BindSolverType<SGDSolver, Solver>(module, "SGDSolver")
      .def_prop_ro("lr", &SGDSolver::GetLearningRate);
  BindSolverType<caffe::NesterovSolver<float>>(module, "NesterovSolver");
  BindSolverType<caffe::AdaGradSolver<float>>(module, "AdaGradSolver");
  BindSolverType<caffe::RMSPropSolver<float>>(module, "RMSPropSolver");
  BindSolverType<caffe::AdaDeltaSolver<float>>(module, "AdaDeltaSolver");
  BindSolverType<caffe::AdamSolver<float>>(module, "AdamSolver");
  module.def(
      "get_solver",
      [](nb::handle source) {
        return caffe::SolverRegistry<float>::CreateSolver(ReadSolver(source));
      },
      nb::rv_policy::take_ownership);

  nb::class_<Nccl>(module, "NCCL")
      .def(nb::init<const Solver&, const std::string&>());
  module.def("has_nccl", [] { return false; });
}

}  // namespace pycaffe
