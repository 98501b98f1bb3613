//! DLPack and raw pointers. The producer here fills in the structs by hand, as another library would.

use std::ptr::{NonNull, null_mut};
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::SeqCst;

use dlpk::sys::DLDataTypeCode::*;
use dlpk::sys::DLDeviceType::*;
use dlpk::sys::*;
use ndarray::{Ix0, Ix1};
use ndarray_accel::DlpackTensor;

use crate::support::*;

#[repr(C)]
struct Produced {
    managed: DLManagedTensorVersioned,
    numbers: [Vec<i64>; 2],
    elements: DeviceArray<f64, Ix1>,
    deletions: Arc<AtomicUsize>,
}

unsafe extern "C" fn delete(managed: *mut DLManagedTensorVersioned) {
    // SAFETY: `produce` has made it from this box.
    unsafe { Box::from_raw(managed.cast::<Produced>()) }.deletions.fetch_add(1, SeqCst);
}

/// A tensor over the numbers 0 to 11 on the device under test, and the count of calls to its deleter.
fn produce(
    shape: &[i64],
    strides: &[i64],
    change: impl FnOnce(*mut DLManagedTensorVersioned),
) -> (DlpackTensor, Arc<AtomicUsize>) {
    let mut elements = Array1::range(0.0, 12.0, 1.0).to_device(&device()).unwrap();
    let (mut numbers, deletions) = ([shape.to_vec(), strides.to_vec()], Arc::<AtomicUsize>::default());
    let managed = DLManagedTensorVersioned {
        version: DLPackVersion { major: 1, minor: 0 },
        manager_ctx: null_mut(),
        deleter: Some(delete),
        flags: 0,
        dl_tensor: DLTensor {
            data: elements.as_mut_ptr().cast(),
            device: DLDevice { device_type: if device().is_gpu() { kDLCUDA } else { kDLCPU }, device_id: 0 },
            ndim: shape.len() as i32,
            dtype: DLDataType { code: kDLFloat, bits: 64, lanes: 1 },
            shape: numbers[0].as_mut_ptr(),
            strides: if strides.is_empty() { null_mut() } else { numbers[1].as_mut_ptr() },
            byte_offset: 0,
        },
    };
    let produced = NonNull::from(Box::leak(Box::new(Produced {
        managed,
        numbers,
        elements,
        deletions: deletions.clone(),
    })));
    change(produced.as_ptr().cast());
    // SAFETY: each test describes elements that are there, or a tensor that must be refused before they are read.
    (unsafe { DlpackTensor::from_raw(produced.cast()) }, deletions)
}

/// Sets a field of the tensor that is being produced.
macro_rules! with {
    ($($field:ident).+ = $value:expr) => {
        // SAFETY: the struct is live and unshared, and the value has the size of the field.
        |managed: *mut DLManagedTensorVersioned| unsafe { (&raw mut (*managed).$($field).+).cast::<u8>().copy_from(($value).to_ne_bytes().as_ptr(), size_of_val(&$value)) }
    };
}

#[test]
fn imports_honour_offsets_and_strides() {
    let import = |(tensor, _)| DeviceArray::<f64, IxDyn>::from_dlpack(tensor).unwrap().to_host().unwrap();
    assert_eq!(import(produce(&[2, 2], &[], |_| ())), array![[0.0, 1.0], [2.0, 3.0]].into_dyn());
    assert_eq!(
        import(produce(&[2, 2], &[1, 5], with!(dl_tensor.byte_offset = 16_u64))),
        array![[2.0, 7.0], [3.0, 8.0]].into_dyn()
    );
    assert_eq!(
        import(produce(&[1, 3], &[i64::MAX, -2], with!(dl_tensor.byte_offset = 40_u64))),
        array![[5.0, 3.0, 1.0]].into_dyn()
    );
    assert_eq!(import(produce(&[], &[], with!(dl_tensor.byte_offset = 8_u64))), arr0(1.0).into_dyn());
    assert_eq!(import(produce(&[3, 0], &[0, 0], with!(dl_tensor.data = 0_usize))).shape(), [3, 0]);
    assert_eq!(import(produce(&[2], &[], with!(version.minor = 99_u32))), array![0.0, 1.0].into_dyn());
}

#[test]
fn the_deleter_is_called_once_when_the_last_owner_goes() {
    let (tensor, deletions) = produce(&[2, 2], &[3, 1], with!(dl_tensor.byte_offset = 32_u64));
    let a = DeviceArray::<f64, Ix2>::from_dlpack(tensor).unwrap();
    let (address, factor) = (a.as_ptr(), a.into_lu_factor().unwrap());
    let again = factor.into_parts().unwrap().0.into_dlpack().unwrap();
    assert_eq!((again.view::<f64, Ix2>().unwrap().as_ptr(), deletions.load(SeqCst)), (address, 0));
    assert_eq!(again.device(), Ok(device()));
    std::thread::spawn(|| drop(again)).join().unwrap();
    assert_eq!(deletions.load(SeqCst), 1);
}

#[test]
fn a_refusal_leaks_nothing() {
    let cases = [
        (produce(&[2], &[], |_| ()), "has 1 axes, not 2"),
        (produce(&[2, -2], &[], |_| ()), "out of range"),
        (produce(&[2, 2], &[], with!(dl_tensor.ndim = -1_i32)), "has -1 axes"),
        (produce(&[2, 2], &[], with!(version.major = 2_u32)), "DLPack 2.0"),
        (produce(&[2, 2], &[], with!(dl_tensor.dtype.bits = 32_u8)), "not f64"),
        (produce(&[2, 2], &[], with!(dl_tensor.dtype.lanes = 2_u16)), "2 lanes"),
        (produce(&[2, 2], &[], with!(dl_tensor.dtype.code = 200_u8)), "type code 200"),
        (produce(&[2, 2], &[], with!(dl_tensor.device.device_type = 999_u32)), "device of type 999"),
        (produce(&[2, 2], &[], with!(dl_tensor.byte_offset = 4_u64)), "not aligned"),
        (produce(&[2, 2], &[], with!(dl_tensor.data = 0_usize)), "is null"),
        (produce(&[1 << 40, 1 << 40], &[], |_| ()), "limit"),
        (produce(&[3, 2], &[i64::MIN, 1], |_| ()), "limit"),
        (produce(&[2, 2], &[], with!(flags = DLPACK_FLAG_BITMASK_READ_ONLY)), "read-only"),
        (produce(&[2, 2], &[0, 1], |_| ()), "overlap"),
        (produce(&[3, 3], &[2, 1], |_| ()), "overlap"),
    ];
    for ((tensor, deletions), reason) in cases {
        let error = DeviceArray::<f64, Ix2>::from_dlpack(tensor).unwrap_err().to_string();
        assert!(error.contains(reason) && deletions.load(SeqCst) == 1, "{error}");
    }
}

#[test]
fn what_cannot_be_written_can_be_viewed() {
    let (windows, _) = produce(&[3, 3], &[1, 1], with!(flags = DLPACK_FLAG_BITMASK_READ_ONLY));
    assert_eq!(
        [&windows, &produce(&[3, 3], &[], |_| ()).0].map(|tensor| tensor.is_read_only()),
        [Ok(true), Ok(false)]
    );
    let windows = windows.view::<f64, Ix2>().unwrap();
    assert_eq!(windows.matmul(&array![1.0, 1.0, 1.0]).unwrap().to_host().unwrap(), array![3.0, 6.0, 9.0]);
    assert_eq!(windows.to_host().unwrap(), array![[0.0, 1.0, 2.0], [1.0, 2.0, 3.0], [2.0, 3.0, 4.0]]);
}

/// What `inspect` finds in the exported struct, which is then deleted as a consumer would.
fn exported<A: Element, D: ndarray::Dimension, R>(
    a: DeviceArray<A, D>,
    inspect: impl FnOnce(&DLManagedTensorVersioned) -> R,
) -> R {
    let managed = a.into_dlpack().unwrap().into_raw().cast::<DLManagedTensorVersioned>();
    // SAFETY: the struct is ours until its deleter is called, once.
    unsafe {
        let found = inspect(managed.as_ref());
        managed.as_ref().deleter.unwrap()(managed.as_ptr());
        found
    }
}

#[test]
fn exports_copy_only_negative_strides() {
    let a = || array![[1, 2, 3], [4, 5, 6]].to_device(&device()).unwrap();
    let describe = |managed: &DLManagedTensorVersioned| {
        // SAFETY: there are two axes.
        let [shape, strides] = [managed.dl_tensor.shape, managed.dl_tensor.strides]
            .map(|numbers| unsafe { *numbers.cast::<[i64; 2]>() });
        (shape, strides, managed.flags, managed.dl_tensor.data.is_null())
    };
    assert_eq!(
        exported(a().slice_move(s![.., ..;2]).unwrap().reversed_axes(), describe),
        ([2, 2], [2, 3], 0, false)
    );
    assert_eq!(
        exported(a().slice_move(s![..;-1, ..]).unwrap(), describe),
        ([2, 3], [3, 1], DLPACK_FLAG_BITMASK_IS_COPIED, false)
    );
    assert!(exported(a().slice_move(s![..0, ..]).unwrap(), describe).3);

    let reversed = DeviceArray::from(array![1, 2, 3].slice_move(s![..;-1]));
    assert_eq!(
        DeviceArray::<i32, Ix1>::from_dlpack(reversed.into_dlpack().unwrap()).unwrap().to_host(),
        Ok(array![3, 2, 1])
    );
}

#[test]
fn every_element_has_its_code() {
    fn code<A: Element>() -> (DLDataTypeCode, u8) {
        let scalar = || DeviceArray::<A, Ix0>::zeros((), &device()).unwrap();
        assert_eq!(
            DeviceArray::<A, Ix0>::from_dlpack(scalar().into_dlpack().unwrap()).unwrap().to_host(),
            Ok(arr0(A::default()))
        );
        exported(scalar(), |managed| (managed.dl_tensor.dtype.code, managed.dl_tensor.dtype.bits))
    }
    assert_eq!([code::<bool>(), code::<i8>(), code::<i128>()], [(kDLBool, 8), (kDLInt, 8), (kDLInt, 128)]);
    assert_eq!([code::<u16>(), code::<u64>()], [(kDLUInt, 16), (kDLUInt, 64)]);
    assert_eq!(
        [code::<f16>(), code::<bf16>(), code::<f32>()],
        [(kDLFloat, 16), (kDLBfloat, 16), (kDLFloat, 32)]
    );
    assert_eq!([code::<Complex<f16>>(), code::<Complex64>()], [(kDLComplex, 32), (kDLComplex, 128)]);
    let refused = DeviceArray::<Complex<bf16>, _>::zeros(1, &device()).unwrap().into_dlpack();
    assert!(matches!(refused, Err(Error::InvalidArgument { .. })));
}

#[test]
fn views_of_raw_memory() {
    let mut buffer = array![4.0, 2.0, -1.0, 2.0, 10.0].to_device(&device()).unwrap();
    let first = buffer.as_mut_ptr();
    // SAFETY: the buffer has the elements of each view that is made, and is not used while one is.
    let view =
        |strides: &[isize]| unsafe { DeviceViewMut::from_raw_parts(first, (2, 2), strides, &device()) };
    assert!(matches!(view(&[1]), Err(Error::Shape { .. })));
    assert!(matches!(view(&[1, 1]), Err(Error::InvalidArgument { .. })));
    view(&[3, 1]).unwrap().potrf(Triangle::Lower).unwrap();
    assert_eq!(buffer.to_host().unwrap(), array![2.0, 2.0, -1.0, 1.0, 3.0]);
}

#[test]
#[cfg(feature = "cuda")]
#[ignore = "needs a GPU"]
fn views_of_a_buffer_of_cudarc() {
    use cudarc::driver::{CudaContext, DevicePtrMut};
    let (gpu, stream) = (Device::cuda(0).unwrap(), CudaContext::new(0).unwrap().default_stream());
    let mut buffer = stream.clone_htod(&[4.0, 2.0, 2.0, 10.0]).unwrap();
    let (address, in_use) = buffer.device_ptr_mut(&stream);
    stream.synchronize().unwrap();
    // SAFETY: the buffer has these four elements and is borrowed. Each side waits before the other goes on.
    let mut a = unsafe { DeviceViewMut::from_raw_parts(address as *mut f64, (2, 2), &[2, 1], &gpu) }.unwrap();
    a.potrf(Triangle::Lower).unwrap();
    gpu.synchronize().unwrap();
    drop(in_use);
    assert_eq!(stream.clone_dtoh(&buffer).unwrap(), [2.0, 2.0, 1.0, 3.0]);
}
