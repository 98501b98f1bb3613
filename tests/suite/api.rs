//! What users may count on of the public types. Most of it is checked by compiling.

use std::fmt::Debug;

use ndarray_accel::*;

use crate::support::{Array2, Ix2, array, device};

const fn is_shareable<T: Debug + Send + Sync>() {}
const fn is_a_value<T: Clone + Debug + Send + Sync + 'static>() {}
const fn is_an_error<T: std::error::Error>() {}

macro_rules! each_type {
    ($check:ident: $($type:ty),+) => {
        $(const _: () = $check::<$type>();)+
    };
}

type Resident = DeviceArray<f64, Ix2>;

each_type!(is_an_error: Error);
each_type!(is_a_value: Device, Error, Failure, Band, Pivots, TileLu, StackLu<Resident>, ConversionReport, MixedReport);
each_type!(is_a_value: Resident, DeviceView<'static, f64, Ix2>, BlockReflector<'static, f64>);
each_type!(is_a_value: CholeskyFactor<Resident>, LuFactor<Array2<f32>>, QrFactor<Resident>, LqFactor<Resident>);
each_type!(is_a_value: IncrementalLuFactor<Resident>, BandReduction<Resident>, StreamingQr<Resident>);
each_type!(is_shareable: DeviceViewMut<f64, Ix2>, MixedSolver<f64>, DlpackTensor);

#[test]
fn a_clone_of_a_factor_stands_alone() -> Result<()> {
    let (a, b) = (array![[1.0, 1.0], [2.0, 4.0]], array![2.0, 6.0]);
    let clones = [a.lu_factor()?.clone(), a.clone().into_lu_factor()?.clone()];
    for lu in clones {
        approx::assert_abs_diff_eq!(lu.solve(&b)?, array![1.0, 1.0], epsilon = 1e-14);
    }

    let mut mean = array![[1.0]].to_device(&device())?.into_qr_factor()?.clone().stream(&array![2.0])?;
    let checkpoint = mean.clone();
    mean.add_rows(&array![[1.0]], &array![4.0])?;
    approx::assert_abs_diff_eq!(mean.solve()?, array![3.0], epsilon = 1e-14);
    approx::assert_abs_diff_eq!(checkpoint.solve()?, array![2.0], epsilon = 1e-14);
    Ok(())
}
