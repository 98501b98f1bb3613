//! Scatters slices whose indices have been sorted.

use std::iter::successors;
use std::ptr::{null, null_mut};

use super::allocate;
use crate::Result;
use crate::backend::cuda::gpu::Gpu;
use crate::backend::cuda::jit::kernel::mirror;
use crate::backend::cuda::jit::launch::{Grid, THREADS};
use crate::backend::cuda::ops::elementwise::loop_nest::{DeviceLoopNest, Divisor};
use crate::backend::cuda::ops::source::{kernels, source};
use crate::backend::{Nest, Scatter, View, ViewMut};
use crate::types::element::{DType, Format, HasDType};

/// `STRETCH` in scatter.cu.
const STRETCH: usize = 64;

mirror! {
    /// `Runs` in scatter.cu.
    pub(crate) struct Runs {
        nest: DeviceLoopNest,
        width: Divisor,
        dst_stride: isize,
        src_stride: isize,
        dst_len: usize,
        indices: *const u8,
        places: *const u8,
        terms: *const u8,
        count: usize,
        next_indices: *mut u8,
        next_terms: *mut u8,
    }
}

kernels! {
    add_runs(Runs) in "scatter.cu";
    assign_runs(Runs) in "scatter.cu";
}

/// Takes `src[places[i], …]` to `dst[indices[i], …]`. The `indices` ascend, and the `places` are a permutation.
pub(super) fn in_runs(
    gpu: &Gpu,
    dst: ViewMut,
    [indices, places]: [View; 2],
    src: View,
    how: Scatter,
) -> Result<()> {
    let (count, adds) = (src.shape()[0], how == Scatter::Add);
    assert!(dst.dtype() == src.dtype() && indices.layout().len() == count && places.layout().len() == count);
    // A complex element is aligned only as its parts are.
    let (dst, src) = (dst.into_parts(), src.into_parts());
    let nest = Nest::of_pair(&dst.view().indexed(0, 0), &src.view().indexed(0, 0))
        .expect("the slices are not empty");

    // The words of a `Sum` in scatter.cu.
    let (word, words) = match dst.dtype().format() {
        Some(format) => (f64::DTYPE, if format == Format::F64 { 3 } else { 1 }),
        None => (dst.dtype(), 1),
    };
    let counts =
        successors(Some(count), |&count| (adds && count > STRETCH).then(|| 2 * count.div_ceil(STRETCH)));
    let level = |count: usize| {
        Ok((allocate(gpu, u64::DTYPE, &[count])?, allocate(gpu, word, &[count, nest.len(), words])?))
    };
    let levels = counts.skip(1).map(level).collect::<Result<Vec<_>>>()?;

    let size = dst.dtype().size();
    DeviceLoopNest::cover(&nest, [size; 2], &mut |nest| {
        let (width, mut levels) = (nest.len, levels.iter());
        let mut job = Runs {
            nest,
            width: Divisor::new(width),
            dst_stride: dst.strides()[0],
            src_stride: src.strides()[0],
            dst_len: dst.shape()[0],
            indices: indices.start(),
            places: places.start(),
            terms: null(),
            count,
            next_indices: null_mut(),
            next_terms: null_mut(),
        };
        if !adds {
            // SAFETY: a thread copies one element of a slice that exists, to an index that it has checked, if it has the last such slice.
            return unsafe {
                gpu.launch(
                    assign_runs(DType::Unsigned(size as u8)),
                    Grid::new((count * width).div_ceil(THREADS)),
                    &job,
                )
            };
        }
        loop {
            let next = levels.next();
            (job.next_indices, job.next_terms) =
                next.map_or((null_mut(), null_mut()), |(indices, terms)| (indices.start(), terms.start()));
            // SAFETY: as above, and each run is finished by one thread. The next level has two rows for each stretch.
            unsafe {
                gpu.launch(
                    add_runs(dst.dtype()),
                    Grid::new((job.count.div_ceil(STRETCH) * width).div_ceil(THREADS)),
                    &job,
                )
            }?;
            let Some((indices, terms)) = next else { return Ok(()) };
            (job.indices, job.places, job.terms, job.count) =
                (indices.start(), null(), terms.start(), indices.shape()[0]);
        }
    })
}
