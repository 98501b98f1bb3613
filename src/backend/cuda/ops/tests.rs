//! Compiles every kernel, and checks each struct against its mirror.

use std::collections::BTreeMap;
use std::fmt::Write;

use rayon::prelude::*;

use super::elementwise::{Operation, band};
use super::panel::register_tile::TileShape;
use super::*;
use crate::backend::cuda::jit::kernel::{Kernel, Mirror, Source};
use crate::backend::cuda::jit::nvrtc::{Nvrtc, Request, Target};
use crate::backend::{Coefficient, Order, Pivoting};
use crate::tuning::gpu::{CHOLESKY_TILES, REFLECTOR_STRIPS, TINY_ORDER};
use crate::types::element::{DType, Format};

macro_rules! without_members {
    ($($type:ty),+) => { $(impl Mirror for $type {})+ };
}
without_members!(
    i32,
    u32,
    f32,
    isize,
    usize,
    u64,
    f64,
    *mut u8,
    *const u8,
    Coefficient,
    Order,
    Pivoting,
    tiny::Diagonal,
    tiny::Exchange
);

impl<T: Mirror, const N: usize> Mirror for [T; N] {
    fn members(path: &str, offset: usize, found: &mut Vec<(String, usize, usize)>) {
        T::describe(format!("{path}[0]"), offset, found);
    }
}

/// The instances of the kernels in one source, each with its assertions about the layout of its parameter.
type Instances = (&'static Source, Vec<(String, String)>);

#[derive(Default)]
struct Catalogue(BTreeMap<&'static str, Instances>);

impl Catalogue {
    fn add<P: Mirror>(&mut self, kernel: Kernel<P>) {
        let (mut members, mut assertions) = (Vec::new(), String::new());
        P::describe(format!("(*(decltype(parameter_of({}))*)0)", kernel.name), 0, &mut members);
        for (path, offset, size) in members {
            // NVRTC has no offsetof.
            writeln!(
                assertions,
                "static_assert(__INTADDR__(&{path}) == {offset} && sizeof {path} == {size});"
            )
            .unwrap();
        }
        let instances = self.0.entry(kernel.source.file.0).or_insert((kernel.source, Vec::new()));
        instances.1.push((kernel.name.to_string(), assertions));
    }

    /// Every instance that can be launched.
    fn full() -> Self {
        let (mut all, mut operations) = (Self::default(), Vec::new());
        for size in [1, 2, 4, 8, 16] {
            operations.push(Operation::Copy(size));
            all.add(band::overlay_kernel(size));
            all.add(band::band_kernel(size, false));
            all.add(band::band_kernel(size, true));
            all.add(sorting::scatter::assign_runs(DType::Unsigned(size as u8)));
        }
        for word in [1, 2, 4, 8].map(DType::Unsigned) {
            all.add(sorting::sort_by_network(word));
            all.add(sorting::count_digits(word));
            all.add(sorting::find_starts(word));
            all.add(sorting::distribute(word));
            all.add(sorting::select_least(word));
            all.add(sorting::scatter::add_runs(word));
        }
        for format in [Format::F16, Format::Bf16, Format::F32, Format::F64] {
            all.add(sorting::scatter::add_runs(DType::Real(format)));
        }
        for field in [DType::Real, DType::Complex] {
            let dtypes = [Format::F16, Format::Bf16, Format::F32, Format::F64].map(field);
            for from in dtypes {
                for to in dtypes.into_iter().filter(|&to| to != from) {
                    operations.extend([false, true].map(|checked| Operation::Convert { from, to, checked }));
                }
            }
            for dtype in [Format::F32, Format::F64].map(field) {
                all.add_linear_algebra(dtype);
            }
        }
        all.add(pivoted::invert_permutation());
        all.add(eigen::bisection::kernel());
        all.add(integer::join_spans_kernel());
        eigen::merge::STAGES.into_iter().for_each(|stage| all.add(eigen::merge::stage_kernel(stage)));
        for format in [Format::F32, Format::F64] {
            all.add(eigen::merge::vectors_kernel(DType::Real(format)));
        }
        for across in [false, true] {
            all.add(reflector::one_pass_kernel(across));
            for (strip, stages) in REFLECTOR_STRIPS {
                all.add(reflector::two_pass_kernel(strip, stages, across));
            }
        }
        for operation in operations {
            all.add(operation.kernel(false));
            all.add(operation.kernel(true));
            all.add(operation.transposing_kernel());
        }
        all
    }

    fn add_linear_algebra(&mut self, dtype: DType) {
        self.add(eigen::small::eigh_kernel(dtype));
        self.add(eigen::small::svd_kernel(dtype));
        self.add(eigen::chase::kernel(dtype, false));
        self.add(eigen::chase::kernel(dtype, true));
        self.add(eigen::diamonds::kernel(dtype));
        self.add(eigen::one_stage::kernel(dtype));
        self.add(pivoted::hermitian_panel(dtype));
        self.add(pivoted::move_earlier_rows(dtype));
        self.add(pivoted::modify_cholesky(dtype));
        self.add(super::band::factor_band(dtype));
        self.add(super::band::sweep_band(dtype));
        self.add(super::band::factor_tridiagonal(dtype));
        self.add(super::band::solve_tridiagonal(dtype));
        self.add(schur::small_schur(dtype));
        self.add(schur::balance(dtype));
        self.add(schur::reflect_panel_column(dtype));
        self.add(schur::chase_chain(dtype));
        self.add(schur::reorder_blocks(dtype));
        self.add(schur::read_eigenvalues(dtype));
        self.add(schur::substitute(dtype));
        self.add(schur::finish_eigenvectors(dtype));
        self.add(schur::solve_tiles(dtype));
        self.add(combine::kernel(dtype, false));
        self.add(combine::kernel(dtype, true));
        self.add(swap_rows::tracing_kernel(dtype));
        self.add(swap_rows::in_turn_kernel(dtype));
        for (order, columns) in [(1, 1), (1, 2), (100, 1), (100, 2)] {
            self.add(blas::trsv::Tile::new(order, columns).kernel(dtype));
        }
        // These orders are the smallest, one whose loops are all unrolled, and the largest.
        for order in [1, 3, TINY_ORDER] {
            self.add(tiny::lu_kernel(dtype, order));
            self.add(tiny::cholesky_kernel(dtype, order));
            self.add(tiny::solve_kernel(dtype, order));
        }
        self.add(integer::summarize_kernel(dtype));
        self.add(integer::bound_below_kernel(dtype));
        self.add(integer::certify_kernel(dtype));
        self.add(integer::take_residues_kernel(dtype));
        self.add(integer::reconstruct_kernel(dtype));
        self.add(transpose::kernel(dtype));
        self.add(swap_rows::kernel(dtype));
        self.add(blas::small_gemm::kernel(dtype));
        self.add(blas::pairwise::kernel(dtype));
        self.add(blas::trsm::kernel(dtype));
        self.add(blas::hemv::terms_kernel(dtype, false));
        self.add(blas::hemv::terms_kernel(dtype, true));
        self.add(blas::hemv::total_kernel(dtype));
        self.add(cholesky::cusolver::mark_failure_kernel(dtype));
        for (side, repeats) in CHOLESKY_TILES {
            self.add(cholesky::kernel(dtype, side, repeats));
        }
        for tile in TileShape::all(dtype).map(Some).chain([None]) {
            self.add(panel::lu_kernel(dtype, tile));
            self.add(panel::qr_kernel(dtype, tile));
        }
    }

    /// Compiles at most about `sample` instances from each source, always with its last and largest.
    fn compile(&self, target: Target, sample: usize, optimizes: bool) {
        let nvrtc = Nvrtc::any();
        self.0.par_iter().for_each(|(file, (source, instances))| {
            let chosen = instances.iter().rev().step_by(instances.len().div_ceil(sample)).cloned();
            let (kernels, assertions): (Vec<String>, String) = chosen.unzip();
            let text =
                format!("{}\ntemplate <class P> P parameter_of(void (*)(P));\n{assertions}", source.file.1);
            let request = Request {
                source: (file, &text),
                headers: source.headers,
                kernels: &kernels,
                target,
                contracts: true,
                optimizes,
            };
            let compiled = nvrtc.compile(&request).unwrap_or_else(|error| panic!("{error}"));
            assert_eq!(compiled.image.starts_with(b"\x7fELF"), matches!(target, Target::Cubin(_)));
            assert_eq!(compiled.symbols.len(), kernels.len());
        });
    }
}

#[test]
#[ignore = "needs NVRTC 13, though no GPU"]
fn every_kernel_compiles() {
    let catalogue = Catalogue::full();
    catalogue.compile(Target::Cubin(90), usize::MAX, false);
    catalogue.compile(Target::Cubin(90), 1, true);
    fused::tests::compile(Target::Cubin(90));
    for (architecture, sample) in [(75, 3), (86, 2), (120, 1)] {
        fused::tests::compile(Target::Cubin(architecture));
        catalogue.compile(Target::Cubin(architecture), sample, false);
    }
}

#[test]
#[ignore = "needs NVRTC 12, though no GPU"]
fn kernels_compile_with_cuda_12() {
    assert_eq!(Nvrtc::any().library.version.0, 12);
    for (target, sample) in [(Target::Cubin(70), 3), (Target::Cubin(90), 1), (Target::Ptx(90), 1)] {
        Catalogue::full().compile(target, sample, false);
        fused::tests::compile(target);
    }
}
