//! Diagonals, beside a device copy and PyTorch.

use anyhow::Result;
use ndarray::ShapeBuilder;
use ndarray_accel::prelude::*;

use super::{device_copy_rate, random_on};
use crate::harness::{Amount, Table, time};
use crate::python::Script;

const SHAPES: [(usize, usize); 3] = [(16, 4096), (65_536, 64), (1 << 24, 4)];

pub fn run(table: &Table, gpu: &Device) -> Result<()> {
    if !table.wants("gpu/diagonal") {
        return Ok(());
    }
    let copy_rate = device_copy_rate(gpu)?;
    let mut script = Script::start(include_str!("diagonals.py"), "")?;
    for (batch, n) in SHAPES {
        let pytorch: [f64; 2] = script.ask(&format!("{batch} {n}"));
        for (layout, column_major, axes) in [
            ("row-major", false, [0, 1, 2]),
            ("transposed", false, [0, 2, 1]),
            ("column-major", true, [0, 1, 2]),
        ] {
            let mut a = random_on::<f32, _>(gpu, (batch, n, n).set_f(column_major))?.permuted_axes(axes)?;
            let values = random_on::<f32, _>(gpu, (batch, n).set_f(column_major))?;
            let case = |method: &str| format!("gpu/diagonal {method}, {batch}×{n}², {layout}");
            let (whole, diagonal) = (8 * a.len(), Amount::Bytes(8 * values.len()));
            table.row(
                &case("with_diag"),
                time(gpu, || a.with_diag(&values))?,
                Amount::Bytes(whole),
                ("device copy", whole as f64 / copy_rate),
            );
            table.row(
                &case("set_diag"),
                time(gpu, || a.set_diag(&values))?,
                diagonal,
                ("PyTorch, row-major", pytorch[0]),
            );
            table.row(
                &case("diag_part"),
                time(gpu, || a.diag_part())?,
                diagonal,
                ("PyTorch, row-major", pytorch[1]),
            );
        }
    }
    Ok(())
}
