//! Comparisons with LAPACK itself: what one side stores, the other can use.

mod binding;
mod blas;
mod factors;
mod general;
mod householder;
mod pivoted;
mod spectra;
mod stacked;

pub use general::assert_like_geev;
