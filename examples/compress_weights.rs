//! What a model's weight matrices lose when each is stored as a product of two thin ones.

use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use clap::Parser;
use ndarray::Array2;
use ndarray_accel::prelude::*;
use safetensors::{Dtype, SafeTensors};

/// Prints the size and the error of each f32 matrix of a safetensors file at a lower rank, on NDARRAY_ACCEL_DEVICE.
#[derive(Parser)]
struct Options {
    model: PathBuf,
    #[arg(long, default_value_t = 64)]
    rank: usize,
}

fn main() -> Result<()> {
    let Options { model, rank } = Options::parse();
    let file = std::fs::read(&model).with_context(|| format!("cannot read {}", model.display()))?;
    let (mut tensors, device) = (SafeTensors::deserialize(&file)?.tensors(), Device::current()?);
    tensors.sort_by(|a, b| a.0.cmp(&b.0));

    let (mut before, mut after) = (0, 0);
    for (name, tensor) in tensors {
        let (Dtype::F32, &[rows, cols]) = (tensor.dtype(), tensor.shape()) else { continue };
        let (whole, thin) = (rows * cols, rank.saturating_mul(rows + cols));
        (before, after) = (before + whole, after + whole.min(thin));
        if thin >= whole {
            continue;
        }
        let weights =
            Array2::from_shape_vec((rows, cols), bytemuck::pod_collect_to_vec::<u8, f32>(tensor.data()))?
                .to_device(&device)?;
        let (u, values, vh) =
            weights.truncated_svd_factor(rank).with_context(|| name.clone())?.into_parts()?;
        let restored = (u.lazy() * &values).eval()?.matmul(&vh)?;
        let size = weights.lazy().norm_l2()?.max(f32::MIN_POSITIVE);
        let (error, kept) = ((restored.lazy() - &weights).norm_l2()? / size, values.lazy().norm_l2()? / size);
        println!(
            "{name:56} {rows:6}×{cols:<5} {:5.1}% of the size, error {error:.4}",
            100.0 * thin as f64 / whole as f64
        );
        // What is lost is orthogonal to what is kept.
        ensure!(kept == 0.0 || (error.hypot(kept) - 1.0).abs() < 1e-4, "that is no projection");
    }
    println!(
        "at rank {rank} on {device}: {:.1} MB of matrices become {:.1} MB",
        4e-6 * before as f64,
        4e-6 * after as f64
    );
    Ok(())
}
