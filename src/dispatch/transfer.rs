//! Copies between the host and the devices.

use crate::Result;
use crate::backend::{Backend, Buffer, CPU, Layout, Strided, View, ViewMut};

/// Copies between any two places.
pub(crate) fn transfer(dst: ViewMut, src: View) -> Result<()> {
    let (to, from) = (dst.backend(), src.backend());
    let _span =
        tracing::trace_span!("transfer", %from, %to, shape = ?dst.shape(), bytes = dst.bytes()).entered();
    match (to.is_host_memory(), from.is_host_memory()) {
        _ if to == from => to.copy(dst, src),
        (_, true) => to.upload(dst, src),
        // Repeats are made on the host, to save device memory and bus time.
        (true, _) if src.layout().has_repeats() => {
            let distinct = copy_on(to, src.view().without_repeats())?;
            to.copy(dst, distinct.view().broadcast(src.shape()).expect("only repeats were cut"))
        }
        (true, _) => from.download(dst, src),
        _ => to.upload(dst, copy_on(&CPU, src)?.view()),
    }
}

pub(crate) fn copy_on(backend: &'static dyn Backend, src: View) -> Result<Strided<Buffer>> {
    copy_in_layout("a temporary copy", backend, src.layout().compacted(), src)
}

/// A copy of `src`, whose shape the compact `layout` has.
pub(crate) fn copy_in_layout(
    operation: &'static str,
    backend: &'static dyn Backend,
    layout: Layout,
    src: View,
) -> Result<Strided<Buffer>> {
    // SAFETY: a transfer writes every element and reads none, and after a failure the copy is dropped.
    let mut copy = unsafe { Strided::allocate_uninit(operation, backend, src.dtype(), layout) }?;
    transfer(copy.view_mut(), src).map(|()| copy)
}
