//! The principal components of a model's word embeddings.

use std::path::PathBuf;

use anyhow::{Context, Result, bail, ensure};
use clap::Parser;
use ndarray::{Array2, Axis};
use ndarray_accel::prelude::*;
use safetensors::{Dtype, SafeTensors};

/// Finds the principal components of the rows of an f32 matrix, on NDARRAY_ACCEL_DEVICE.
#[derive(Parser)]
struct Options {
    /// A safetensors file, such as model.safetensors of sentence-transformers/all-MiniLM-L6-v2.
    model: PathBuf,
    #[arg(long, default_value = "embeddings.word_embeddings.weight")]
    tensor: String,
    #[arg(long, default_value_t = 16)]
    components: usize,
}

fn main() -> Result<()> {
    let options = Options::parse();
    let file =
        std::fs::read(&options.model).with_context(|| format!("cannot read {}", options.model.display()))?;
    let tensor = SafeTensors::deserialize(&file)?.tensor(&options.tensor)?;
    let (Dtype::F32, &[words, width]) = (tensor.dtype(), tensor.shape()) else {
        bail!("{} is not an f32 matrix", options.tensor)
    };
    let embeddings =
        Array2::from_shape_vec((words, width), bytemuck::pod_collect_to_vec::<u8, f32>(tensor.data()))?;

    let embeddings = embeddings.to_device(&Device::current()?)?;
    let centred = (embeddings.lazy() - &embeddings.lazy().mean_axis(Axis(0))?).eval()?;
    let scatter = centred.t().matmul(&centred)?;
    let (squares, directions) =
        scatter.partial_eigh_factor(Spectrum::Largest(options.components))?.into_parts()?;
    let (total, mut explained) = (centred.lazy().pow2().sum()?, 0.0);
    println!("{words} rows of {width}, on {}", embeddings.device());
    for (number, square) in (1..).zip(squares.to_host()?.iter().rev()) {
        explained += square / total;
        println!(
            "component {number:3}: {:6.3}% of the variance, {:6.3}% so far",
            100.0 * square / total,
            100.0 * explained
        );
    }

    // The scores must be uncorrelated, each with its eigenvalue for its sum of squares.
    let scores = centred.matmul(&directions)?;
    let error = (scores.t().matmul(&scores)?.lazy() - &squares.to_diag_matrix()?).abs().max()?
        / squares.lazy().max()?;
    ensure!(error < 1e-4, "the scores are correlated, by {error:e}");
    Ok(())
}
