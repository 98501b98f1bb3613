//! The sum of two arrays of any element type, 128-bit integers included.

use std::array::from_fn;

use super::Value;
use crate::Result;
use crate::backend::fused::{self, Binary, Program, Type};
use crate::backend::{View, ViewMut};
use crate::types::element::{DType, HasDType};

/// `dst += src`, for arrays of one shape on one backend. Integers wrap, and `bool` takes the logical or.
pub(crate) fn add_elements(dst: ViewMut, src: View) -> Result<()> {
    let dtype = dst.dtype();
    if let DType::Signed(16) | DType::Unsigned(16) = dtype {
        let program = Program::new(|builder| {
            let [low, high, old_low, old_high] = from_fn(|input| builder.load(input, u64::DTYPE)[0]);
            [old_low + low, old_high + high + (old_low + low).lt(low).convert(Type::U64)]
                .into_iter()
                .collect()
        });
        return fused::update(&program, &mut dst.into_halves(), src.into_halves().map(Into::into).into());
    }
    let program = Program::new(|builder| {
        let [term, old] = from_fn(|input| Value::new(dtype, &builder.load(input, dtype)));
        old.binary(if dtype == DType::Bool { Binary::Max } else { Binary::Add }, term).cast(dtype).parts()
    });
    fused::update(&program, &mut [dst], vec![src.into()])
}
