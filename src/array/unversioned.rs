//! DLPack's older `DLManagedTensor`. Either form of a tensor becomes the other by owning it, with a copy of its description.
//!
//! A description's codes are enums in Rust, and a producer may know more of them. So it is only ever copied as bytes.

use std::ffi::c_void;
use std::mem::MaybeUninit;
use std::ptr::NonNull;

use dlpk::sys::{self, DLManagedTensorVersioned as Managed, DLPackVersion, DLTensor};

/// `DLManagedTensor` in dlpack.h.
#[repr(C)]
pub(super) struct Unversioned {
    tensor: MaybeUninit<DLTensor>,
    owner: *mut c_void,
    deleter: Option<unsafe extern "C" fn(*mut Self)>,
}

/// # Safety
/// `old` is a live tensor, whose deleter no one else will call.
pub(super) unsafe fn wrap(old: NonNull<Unversioned>, read_only: bool) -> NonNull<Managed> {
    unsafe extern "C" fn delete(new: *mut Managed) {
        // SAFETY: `wrap` has made this box, and has left the old tensor to it.
        unsafe {
            let old = (*new).manager_ctx.cast::<Unversioned>();
            drop(Box::from_raw(new.cast::<MaybeUninit<Managed>>()));
            (*old).deleter.into_iter().for_each(|deleter| deleter(old));
        }
    }
    let new = NonNull::from(Box::leak(Box::<Managed>::new_uninit())).cast::<Managed>();
    // SAFETY: each field of the new struct is written, and the old one is live.
    unsafe {
        let fields = new.as_ptr();
        (&raw mut (*fields).version).write(DLPackVersion { major: sys::DLPACK_MAJOR_VERSION, minor: 0 });
        (&raw mut (*fields).manager_ctx).write(old.as_ptr().cast());
        (&raw mut (*fields).deleter).write(Some(delete));
        (&raw mut (*fields).flags).write(if read_only { sys::DLPACK_FLAG_BITMASK_READ_ONLY } else { 0 });
        (&raw mut (*fields).dl_tensor).copy_from_nonoverlapping(old.as_ref().tensor.as_ptr(), 1);
    }
    new
}

/// # Safety
/// `new` is a live tensor of version 1, whose deleter no one else will call.
pub(super) unsafe fn unwrap(new: NonNull<Managed>) -> NonNull<Unversioned> {
    unsafe extern "C" fn delete(old: *mut Unversioned) {
        // SAFETY: `unwrap` has made this box, and has left the new tensor to it.
        unsafe {
            let new = Box::from_raw(old).owner.cast::<Managed>();
            (*new).deleter.into_iter().for_each(|deleter| deleter(new));
        }
    }
    // SAFETY: in this version the struct has the field.
    let tensor = unsafe { (&raw const (*new.as_ptr()).dl_tensor).cast::<MaybeUninit<DLTensor>>().read() };
    Box::leak(Box::new(Unversioned { tensor, owner: new.as_ptr().cast(), deleter: Some(delete) })).into()
}
