//! The normals of a million points of a scanned surface. Each is the direction in which its neighbours spread least.

use anyhow::{Result, ensure};
use ndarray::{Array1, Axis, Ix2};
use ndarray_accel::prelude::*;

const SIDE: usize = 1000;
const NOISE: f64 = 1e-5;

fn main() -> Result<()> {
    // The scan is of a unit sphere, so the true normal of a point is the point.
    let device = Device::current()?;
    let angles = Array1::linspace(-1.0_f64, 1.0, SIDE + 2).to_device(&device)?;
    let (latitude, longitude) = (angles.lazy().insert_axis(Axis(1)), angles.lazy());
    let coordinates = [
        (latitude.cos() * longitude.cos()).eval()?,
        (latitude.cos() * longitude.sin()).eval()?,
        (latitude.sin() + 0.0 * longitude).eval()?,
    ];
    let sphere = DeviceArray::stack(Axis(2), &coordinates.each_ref().map(|part| part.view()))?;
    let sphere: DeviceArray<f64, Ix2> = sphere.to_shape(((SIDE + 2) * (SIDE + 2), 3))?;
    let points =
        (sphere.lazy() + NOISE * DeviceArray::random_normal(sphere.dim(), 1, &device)?.lazy()).eval()?;

    // A scanner gives its points on a grid, so the neighbours need no search.
    let place = |point: usize, neighbour: usize| {
        (point / SIDE + neighbour / 3) * (SIDE + 2) + point % SIDE + neighbour % 3
    };
    let neighbours = Array1::from_shape_fn(SIDE * SIDE * 9, |index| place(index / 9, index % 9));
    let mut patches =
        points.index_select(Axis(0), &neighbours)?.into_shape_with_order((SIDE * SIDE, 9, 3))?;
    let centres = patches.lazy().mean_axis(Axis(1))?;
    patches.update(|patches| patches - centres.lazy().insert_axis(Axis(1)))?;
    let scatters = patches.view().matrix_transpose()?.matmul(&patches)?;
    let normals = scatters.partial_eigh_factor(Spectrum::Smallest(1))?.vectors()?;

    let truth = sphere.index_select(Axis(0), &Array1::from_shape_fn(SIDE * SIDE, |point| place(point, 4)))?;
    let cosines = normals.index_axis(Axis(2), 0)?.vecdot(&truth)?;
    let worst = cosines.lazy().abs().min()?.acos().to_degrees();
    println!("{} normals on {device}: the worst is off by {worst:.2}°", SIDE * SIDE);
    ensure!(worst < 2.0, "that is more than the noise explains");
    Ok(())
}
