// d = a @ b on Hopper, from CUTLASS 3's builders: TMA loads, wgmma, and a persistent grid.
#include <aotc/launch.h>
#include <cuda_fp16.h>
#include <cutlass/cutlass.h>
#include <cutlass/device_kernel.h>

#include <cutlass/epilogue/collective/collective_builder.hpp>
#include <cutlass/gemm/collective/collective_builder.hpp>
#include <cutlass/gemm/kernel/gemm_universal.hpp>

using Row = cutlass::layout::RowMajor;
using Column = cutlass::layout::ColumnMajor;

// `a` is m x k, `b` is k x n, and `d` is m x n and row-major.
template <class LayoutA, class LayoutB>
struct Gemm {
  using Half = cutlass::half_t;
  using Arch = cutlass::arch::Sm90;
  using TensorCores = cutlass::arch::OpClassTensorOp;
  using Tile = cute::Shape<cute::_64, cute::_64, cute::_64>;
  using Cluster = cute::Shape<cute::_1, cute::_1, cute::_1>;
  static constexpr int ALIGNMENT = 8;  // in elements: TMA needs 16 bytes

  using Epilogue = typename cutlass::epilogue::collective::CollectiveBuilder<
      Arch, TensorCores, Tile, Cluster, cutlass::epilogue::collective::EpilogueTileAuto, float,
      float, void, Row, ALIGNMENT, Half, Row, ALIGNMENT,
      cutlass::epilogue::TmaWarpSpecialized>::CollectiveOp;
  using Mainloop = typename cutlass::gemm::collective::CollectiveBuilder<
      Arch, TensorCores, Half, LayoutA, ALIGNMENT, Half, LayoutB, ALIGNMENT, float, Tile, Cluster,
      cutlass::gemm::collective::StageCount<4>,
      cutlass::gemm::KernelTmaWarpSpecializedPingpong>::CollectiveOp;
  using Kernel =
      cutlass::gemm::kernel::GemmUniversal<cute::Shape<int, int, int>, Mainloop, Epilogue>;

  // The strides of a dense matrix. One of them is the constant 1, and which depends on the layout.
  template <class Stride>
  static Stride dense(int rows, int columns) {
    Stride stride{};
    if constexpr (cute::is_static<decltype(cute::get<1>(stride))>::value) {
      cute::get<0>(stride) = columns;
    } else {
      cute::get<1>(stride) = rows;
    }
    return stride;
  }

  // The setup. A call from Python takes the arguments that follow `params`.
  static const char* prepare(aotc::Launch& launch, typename Kernel::Params& params, const __half* a,
                             const __half* b, __half* d, int m, int n, int k) {
    if (m == 0 || n == 0) {
      launch.grid = 0;
      return nullptr;
    }
    typename Kernel::Arguments arguments{};
    arguments.mode = cutlass::gemm::GemmUniversalMode::kGemm;
    arguments.problem_shape = {m, n, k};
    arguments.mainloop.ptr_A = reinterpret_cast<const Half*>(a);
    arguments.mainloop.dA = dense<typename Kernel::StrideA>(m, k);
    arguments.mainloop.ptr_B = reinterpret_cast<const Half*>(b);
    arguments.mainloop.dB = dense<typename Kernel::StrideB>(n, k);
    arguments.epilogue.ptr_D = reinterpret_cast<Half*>(d);
    arguments.epilogue.dD = dense<typename Kernel::StrideD>(m, n);
    arguments.hw_info.sm_count = launch.sm_count;
    if (!Kernel::can_implement(arguments)) {
      return "each row of each matrix must have a multiple of 8 elements";
    }
    params = Kernel::to_underlying_arguments(arguments, nullptr);
    launch.grid = Kernel::get_grid_shape(params);
    launch.block = Kernel::get_block_shape();
    launch.shared = Kernel::SharedStorageSize;
    return nullptr;
  }
};

using Forward = Gemm<Row, Column>;       // y = x @ w.T
using ForInput = Gemm<Row, Row>;         // dx = dy @ w
using ForWeights = Gemm<Column, Row>;    // dw = dy.T @ x
