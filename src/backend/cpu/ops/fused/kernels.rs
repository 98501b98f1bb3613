//! A loop over one block for each operation of a program.

use std::iter::zip;
use std::mem::MaybeUninit;
use std::slice::{from_raw_parts, from_raw_parts_mut};

use half::{bf16, f16};
use num_complex::Complex;

use super::elementary::{double, single};
use super::functions::Real;
use super::philox;
use crate::backend::cpu::ops::rounding::Float;
use crate::backend::cpu::runtime::vectors::{prevent_loop_vectorization, vectorized};
use crate::backend::fused::{Binary, Node, Op, Program, Type, Unary};
use crate::types::element::{DType, Format};

/// # Safety
/// Each of the node's operands has `len` values of its type, and the destination, apart from them, has space for
/// `len` of the node's.
pub(super) type Kernel = unsafe fn(destination: *mut u8, operands: [*const u8; 3], len: usize);

/// As arguments of a function, the slices are known not to overlap.
#[inline(always)]
fn zip3<A: Copy, B: Copy, C: Copy, R>(
    results: &mut [MaybeUninit<R>],
    (a, b, c): (&[A], &[B], &[C]),
    f: impl Fn(A, B, C) -> R,
) {
    let len = results.len();
    assert!(a.len() == len && b.len() == len && c.len() == len);
    let mut i = 0;
    while i < len {
        results[i].write(f(a[i], b[i], c[i]));
        i += 1;
    }
}

/// Like [`zip3`] with a `fast` formula, whose result is replaced by the `slow` one's wherever the operands are not `ordinary`.
///
/// # Safety
/// See [`Kernel`]. The operands and the result are of type `T`, and the second operand may be the first again.
#[inline(always)]
unsafe fn with_exceptions<T: Copy>(
    destination: *mut u8,
    [a, b]: [*const u8; 2],
    len: usize,
    (ordinary, fast): (impl Fn(T, T) -> bool, impl Fn(T, T) -> T),
    slow: fn(T, T) -> T,
) {
    // SAFETY: the caller's promise.
    let (results, a, b) = unsafe {
        (
            from_raw_parts_mut(destination.cast(), len),
            from_raw_parts(a.cast(), len),
            from_raw_parts(b.cast(), len),
        )
    };
    let mut are_ordinary = true;
    vectorized(
        #[inline(always)]
        || {
            zip3(
                results,
                (a, b, a),
                #[inline(always)]
                |x, y, _| fast(x, y),
            );
            are_ordinary = zip(a, b).fold(true, |all, (&x, &y)| all & ordinary(x, y));
        },
    );
    for i in (0..if are_ordinary { 0 } else { len }).filter(|&i| !ordinary(a[i], b[i])) {
        results[i].write(slow(a[i], b[i]));
    }
}

/// The [`Kernel`] for a formula of one to three typed operands. `scalar` marks one that calls the system's
/// mathematical library, and so gains nothing from vectors.
macro_rules! kernel {
    (|$x:ident $(, $y:ident)?| if $ordinary:expr => $fast:expr, else $slow:expr) => {
        kernel!(@exceptions $x ($($y 1)? _y 0) $ordinary, $fast, $slow)
    };
    (@exceptions $x:ident ($y:ident $second:literal $($ignored:tt)*) $ordinary:expr, $fast:expr, $slow:expr) => {
        // SAFETY: this is the contract of `Kernel`.
        |destination: *mut u8, operands: [*const u8; 3], len: usize| unsafe {
            let formulas = (#[inline(always)] |$x: T, $y: T| $ordinary, #[inline(always)] |$x: T, $y: T| $fast);
            with_exceptions(destination, [operands[0], operands[$second]], len, formulas, |$x: T, $y: T| $slow)
        }
    };
    (scalar $($formula:tt)+) => { kernel!(@pad (|work: &dyn Fn()| work()) (&) $($formula)+) };
    (@pad $run:tt $by:tt |$a:ident: $A:ty| $value:expr) => { kernel!(@make $run $by |$a: $A, _b: (), _c: ()| $value) };
    (@pad $run:tt $by:tt |$a:ident: $A:ty, $b:ident: $B:ty| $value:expr) => { kernel!(@make $run $by |$a: $A, $b: $B, _c: ()| $value) };
    (@pad $run:tt $by:tt $($formula:tt)+) => { kernel!(@make $run $by $($formula)+) };
    (@make $run:tt ($($by:tt)?) |$a:ident: $A:ty, $b:ident: $B:ty, $c:ident: $C:ty| $value:expr) => {
        |destination: *mut u8, [a, b, c]: [*const u8; 3], len: usize| {
            $run($($by)? || {
                // SAFETY: this is the contract of `Kernel`, given that a missing operand is not null.
                let (results, operands) = unsafe {
                    let operands = (from_raw_parts(a.cast(), len), from_raw_parts(b.cast(), len), from_raw_parts(c.cast(), len));
                    (from_raw_parts_mut(destination.cast(), len), operands)
                };
                zip3(results, operands, #[inline(always)] |$a: $A, $b: $B, $c: $C| $value)
            })
        }
    };
    ($($formula:tt)+) => { kernel!(@pad vectorized () $($formula)+) };
}

macro_rules! float_kernels {
    ($unary:ident, $binary:ident, $T:ty, $own:ident) => {
        fn $unary(op: Unary) -> Kernel {
            use super::elementary::$own::*;
            type T = $T;
            // The standard library's inverse hyperbolic functions lose digits, and it has no `erfc`.
            type Libm = libm::Libm<$T>;
            match op {
                Unary::Neg => kernel!(|x: $T| -x),
                Unary::Abs => kernel!(|x: $T| x.abs()),
                Unary::Sqrt => kernel!(|x: $T| x.sqrt()),
                Unary::Floor => kernel!(|x: $T| x.floor()),
                Unary::Ceil => kernel!(|x: $T| x.ceil()),
                Unary::Trunc => kernel!(|x: $T| x.trunc()),
                Unary::Round => kernel!(|x: $T| x.round()),
                Unary::RoundTiesEven => kernel!(|x: $T| x.round_ties_even()),
                Unary::Exponent => kernel!(|x: $T| x.exponent()),
                Unary::PowerOfTwo => kernel!(|x: $T| x.power_of_two()),
                Unary::Exp => kernel!(|x: $T| x.branchless_exp()),
                Unary::Cbrt => kernel!(scalar |x: $T| Libm::cbrt(x)),
                Unary::Exp2 => kernel!(scalar |x: $T| x.exp2()),
                Unary::ExpM1 => kernel!(|x| if is_moderate(x) => exp_m1(x), else x.exp_m1()),
                Unary::Ln => kernel!(|x| if is_positive_normal(x) => ln(x), else x.ln()),
                Unary::Log2 => kernel!(|x| if is_positive_normal(x) => log2(x), else x.log2()),
                Unary::Log10 => kernel!(|x| if is_positive_normal(x) => log10(x), else x.log10()),
                Unary::Ln1p => kernel!(|x| if is_positive_normal(1.0 + x) => ln_1p(x), else x.ln_1p()),
                Unary::Sin => kernel!(|x| if is_within_turns(x) => sin(x, 0), else x.sin()),
                Unary::Cos => kernel!(|x| if is_within_turns(x) => sin(x, 1), else x.cos()),
                Unary::Tan => kernel!(|x| if is_within_turns(x) => tan(x), else x.tan()),
                Unary::Asin => kernel!(|x: $T| atan2(x, cosine_from_sine(x))),
                Unary::Acos => kernel!(|x: $T| atan2(cosine_from_sine(x), x)),
                Unary::Atan => kernel!(|x: $T| atan2(x, 1.0)),
                Unary::Sinh => kernel!(|x| if is_moderate(x) => sinh(x), else x.sinh()),
                Unary::Cosh => kernel!(|x| if is_moderate(x) => cosh(x), else x.cosh()),
                Unary::Tanh => kernel!(|x: $T| tanh(x)),
                Unary::Asinh => kernel!(scalar |x: $T| Libm::asinh(x)),
                // libm's acosh has a value for some arguments below −1.
                Unary::Acosh => kernel!(scalar |x: $T| if x < 1.0 { <$T>::NAN } else { Libm::acosh(x) }),
                Unary::Atanh => kernel!(scalar |x: $T| (x.abs().ln_1p() - (-x.abs()).ln_1p()).copysign(x) / 2.0),
                Unary::Erf => kernel!(|x: $T| erf(x)),
                Unary::Erfc => kernel!(scalar |x: $T| Libm::erfc(x)),
            }
        }

        fn $binary(op: Binary) -> Kernel {
            use super::elementary::$own::*;
            type T = $T;
            match op {
                Binary::Add => kernel!(|x: $T, y: $T| x + y),
                Binary::Sub => kernel!(|x: $T, y: $T| x - y),
                Binary::Mul => kernel!(|x: $T, y: $T| x * y),
                Binary::Div => kernel!(|x: $T, y: $T| x / y),
                Binary::Min => kernel!(|x: $T, y: $T| x.lesser(y)),
                Binary::Max => kernel!(|x: $T, y: $T| x.greater(y)),
                Binary::CopySign => kernel!(|x: $T, y: $T| x.copysign(y)),
                Binary::Rem => kernel!(scalar |x: $T, y: $T| x % y),
                Binary::Pow => kernel!(scalar |x: $T, y: $T| x.powf(y)),
                Binary::Hypot => kernel!(|x, y| if is_ordinary_point(x, y) => (x * x + y * y).sqrt(), else x.hypot(y)),
                Binary::Atan2 => kernel!(|x, y| if is_ordinary_point(x, y) => atan2(x, y), else x.atan2(y)),
                _ => comparison::<$T>(op),
            }
        }
    };
}
float_kernels!(unary_f32, binary_f32, f32, single);
float_kernels!(unary_f64, binary_f64, f64, double);

macro_rules! integer_kernels {
    ($binary:ident, $T:ty) => {
        fn $binary(op: Binary) -> Kernel {
            match op {
                Binary::Add => kernel!(|x: $T, y: $T| x.wrapping_add(y)),
                Binary::Sub => kernel!(|x: $T, y: $T| x.wrapping_sub(y)),
                Binary::Mul => kernel!(|x: $T, y: $T| x.wrapping_mul(y)),
                Binary::Div => kernel!(scalar |x: $T, y: $T| if y == 0 { 0 } else { x.wrapping_div(y) }),
                Binary::Rem => kernel!(scalar |x: $T, y: $T| if y == 0 { 0 } else { x.wrapping_rem(y) }),
                _ => ordering::<$T>(op),
            }
        }
    };
}
integer_kernels!(binary_i64, i64);
integer_kernels!(binary_u64, u64);

fn ordering<T: Copy + Ord>(op: Binary) -> Kernel {
    match op {
        Binary::Min => kernel!(|x: T, y: T| x.min(y)),
        Binary::Max => kernel!(|x: T, y: T| x.max(y)),
        _ => comparison::<T>(op),
    }
}

fn comparison<T: Copy + PartialOrd>(op: Binary) -> Kernel {
    match op {
        Binary::Eq => kernel!(|x: T, y: T| x == y),
        Binary::Ne => kernel!(|x: T, y: T| x != y),
        Binary::Lt => kernel!(|x: T, y: T| x < y),
        Binary::Le => kernel!(|x: T, y: T| x <= y),
        _ => unreachable!("{op:?} is not defined for {}", std::any::type_name::<T>()),
    }
}

fn conversion(from: Type, to: Type) -> Kernel {
    use num_traits::AsPrimitive;
    fn of<T: AsPrimitive<i64> + AsPrimitive<u64> + AsPrimitive<f32> + AsPrimitive<f64>>(to: Type) -> Kernel {
        match to {
            Type::I64 => kernel!(|x: T| AsPrimitive::<i64>::as_(x)),
            Type::U64 => kernel!(|x: T| AsPrimitive::<u64>::as_(x)),
            Type::F32 => kernel!(|x: T| AsPrimitive::<f32>::as_(x)),
            Type::F64 => kernel!(|x: T| AsPrimitive::<f64>::as_(x)),
            Type::Bool => unreachable!("a comparison makes a bool"),
        }
    }
    match from {
        Type::Bool => of::<u8>(to),
        Type::I64 => of::<i64>(to),
        Type::U64 => of::<u64>(to),
        Type::F32 => of::<f32>(to),
        Type::F64 => of::<f64>(to),
    }
}

fn narrowing(from: Type, to: DType) -> Kernel {
    fn rounding<Wide: Float, Narrow: Float>() -> Kernel {
        kernel!(|x: Wide| Narrow::from_single(x.to_single::<Narrow>()).to_single::<f32>())
    }
    match (from, to) {
        (Type::I64, DType::Signed(1)) => kernel!(|x: i64| i64::from(x as i8)),
        (Type::I64, DType::Signed(2)) => kernel!(|x: i64| i64::from(x as i16)),
        (Type::I64, DType::Signed(4)) => kernel!(|x: i64| i64::from(x as i32)),
        (Type::U64, DType::Unsigned(1)) => kernel!(|x: u64| u64::from(x as u8)),
        (Type::U64, DType::Unsigned(2)) => kernel!(|x: u64| u64::from(x as u16)),
        (Type::U64, DType::Unsigned(4)) => kernel!(|x: u64| u64::from(x as u32)),
        (Type::F32, DType::Real(Format::F16)) => rounding::<f32, f16>(),
        (Type::F32, DType::Real(Format::Bf16)) => rounding::<f32, bf16>(),
        (Type::F64, DType::Real(Format::F16)) => rounding::<f64, f16>(),
        (Type::F64, DType::Real(Format::Bf16)) => rounding::<f64, bf16>(),
        _ => unreachable!("{from:?} does not narrow to {to:?}"),
    }
}

/// The kernel for a node that computes from other nodes alone.
pub(super) fn kernel_for(program: &Program, Node { op, ty }: Node) -> Kernel {
    // A power of an f32 is taken in f64, so that it is exact wherever its value is an f32.
    type T = f32;
    match op {
        Op::Unary(op, _) => match (ty, op) {
            (Type::F32, _) => unary_f32(op),
            (Type::F64, _) => unary_f64(op),
            (Type::I64 | Type::U64, Unary::Neg) => kernel!(|x: u64| x.wrapping_neg()),
            (Type::I64, Unary::Abs) => kernel!(|x: i64| x.wrapping_abs()),
            _ => unreachable!("{op:?} is not defined for {ty:?}"),
        },
        Op::Binary(op, operand, _) => match (program.type_of(operand), op) {
            (Type::U64, Binary::Shr) => kernel!(|x: u64, bits: u64| x.wrapping_shr(bits as u32)),
            (Type::U64, Binary::Philox) => |words, [places, keys, _], len| {
                // SAFETY: this is the contract of `Kernel`. The key is a scalar, so its first lane stands for all.
                let (words, places, key) = unsafe {
                    (
                        from_raw_parts_mut(words.cast(), len),
                        from_raw_parts(places.cast(), len),
                        from_raw_parts(keys.cast(), len),
                    )
                };
                philox::words(words, places, key.first().copied().unwrap_or(0));
            },
            (Type::Bool, _) => ordering::<u8>(op),
            (Type::I64, _) => binary_i64(op),
            (Type::U64, _) => binary_u64(op),
            (Type::F32, Binary::Pow) => kernel!(|x, y| if single::is_positive_normal(x) & y.is_finite() => {
                (f64::from(y) * double::ln(x.into())).branchless_exp() as f32
            }, else x.powf(y)),
            (Type::F32, _) => binary_f32(op),
            (Type::F64, _) => binary_f64(op),
        },
        Op::Select(..) => match ty.dtype().size() {
            1 => selection::<u8>(),
            4 => selection::<u32>(),
            _ => selection::<u64>(),
        },
        Op::Convert(operand) => conversion(program.type_of(operand), ty),
        Op::Narrow(dtype, operand) => narrowing(program.type_of(operand), dtype),
        _ => unreachable!("{op:?} is not computed"),
    }
}

fn selection<Word: Copy>() -> Kernel {
    kernel!(|condition: u8, yes: Word, no: Word| if condition != 0 { yes } else { no })
}

/// Evaluates a `kernel` with `T` as the float type `ty`.
macro_rules! for_float {
    ($ty:expr, $kernel:expr) => {
        if $ty == Type::F32 {
            type T = f32;
            $kernel
        } else {
            type T = f64;
            $kernel
        }
    };
}

/// The sum or difference of `x y` and `z`, in that order if the product `is_first`. The product is rounded by itself.
pub(super) fn with_product(ty: Type, op: Binary, is_first: bool) -> Kernel {
    for_float!(
        ty,
        match (op, is_first) {
            (Binary::Add, _) => kernel!(|x: T, y: T, z: T| x * y + z),
            (_, true) => kernel!(|x: T, y: T, z: T| x * y - z),
            (_, false) => kernel!(|x: T, y: T, z: T| z - x * y),
        }
    )
}

/// One `part` of a complex number.
pub(super) fn part(ty: Type, part: u8) -> Kernel {
    for_float!(ty, if part == 0 { kernel!(|z: Complex<T>| z.re) } else { kernel!(|z: Complex<T>| z.im) })
}

/// The complex number that has two parts.
pub(super) fn whole(ty: Type) -> Kernel {
    for_float!(ty, kernel!(|re: T, im: T| Complex::new(re, im)))
}

pub(super) fn conjugate(ty: Type) -> Kernel {
    for_float!(ty, kernel!(|z: Complex<T>| Complex::new(z.re, -z.im)))
}

/// `z w`, or `z̄ w` if it `conjugates`.
pub(super) fn complex_product(ty: Type, conjugates: bool) -> Kernel {
    match (ty, conjugates) {
        (Type::F32, false) => multiply_pairs::<f32, 8, false>,
        (Type::F32, true) => multiply_pairs::<f32, 8, true>,
        (_, false) => multiply_pairs::<f64, 4, false>,
        (_, true) => multiply_pairs::<f64, 4, true>,
    }
}

/// The parts of each product are computed side by side, `W` to a vector, which takes fewer shuffles than parting them.
///
/// # Safety
/// See [`Kernel`].
unsafe fn multiply_pairs<T: Real, const W: usize, const CONJUGATES: bool>(
    destination: *mut u8,
    [z, w, _]: [*const u8; 3],
    len: usize,
) {
    #[inline(always)]
    fn product<T: Real, const W: usize, const CONJUGATES: bool>(z: [T; W], w: [T; W]) -> [MaybeUninit<T>; W] {
        let mut parts = [MaybeUninit::uninit(); W];
        for (i, part) in parts.iter_mut().enumerate() {
            let sign = T::from(if (i % 2 == 0) == CONJUGATES { 1.0 } else { -1.0 });
            part.write(z[i & !1] * w[i] + z[i | 1] * w[i ^ 1] * sign);
        }
        parts
    }
    // SAFETY: the caller's promise.
    let (results, z, w): (&mut [MaybeUninit<T>], &[T], &[T]) = unsafe {
        (
            from_raw_parts_mut(destination.cast(), 2 * len),
            from_raw_parts(z.cast(), 2 * len),
            from_raw_parts(w.cast(), 2 * len),
        )
    };
    vectorized(
        #[inline(always)]
        move || {
            let (results, z, w) = (results.as_chunks_mut(), z.as_chunks(), w.as_chunks());
            for (result, (&z, &w)) in zip(results.0, zip(z.0, w.0)) {
                prevent_loop_vectorization();
                *result = product::<T, W, CONJUGATES>(z, w);
            }
            for (result, (&z, &w)) in
                zip(results.1.as_chunks_mut().0, zip(z.1.as_chunks().0, w.1.as_chunks().0))
            {
                *result = product::<T, 2, CONJUGATES>(z, w);
            }
        },
    );
}

/// A complex number times a real one, or over it.
pub(super) fn scaled(ty: Type, op: Binary) -> Kernel {
    for_float!(
        ty,
        match op {
            Binary::Mul => kernel!(|z: Complex<T>, x: T| Complex::new(z.re * x, z.im * x)),
            _ => kernel!(|z: Complex<T>, x: T| Complex::new(z.re / x, z.im / x)),
        }
    )
}
