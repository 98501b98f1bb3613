//! Sorts the lines of a formula along an axis, or selects from them: on its device, and some lines at a time if there are many.

use smallvec::SmallVec;

use super::pieces::{RetryableError, in_pieces};
use super::temporaries::{Temporaries, with_temporaries};
use super::{Call, Output, Work, choose_backend, fused, with_cpu_fallback};
use crate::backend::fused::{Input, Rearrangement, Type};
use crate::backend::{Access, Backend, LONGEST_LINE, Layout, Location, Order, Strided, View, ViewMut};
use crate::formula::{Formula, Reduction, Value, quantile};
use crate::tuning::auto::COMPARISON_PRODUCTS;
use crate::tuning::fused::MOST_EVALUATED_BYTES;
use crate::types::element::{DType, HasDType};
use crate::types::error::{Result, require};

/// Refuses a line, a mask or a list of indices that is too long.
pub(crate) fn within_longest_line(operation: &'static str, what: &str, len: usize) -> Result<()> {
    require!(
        len <= LONGEST_LINE,
        TooLarge,
        operation,
        "{what} of {len} elements is past the limit of {LONGEST_LINE}"
    );
    Ok(())
}

/// The lines of a formula, none longer than the limit.
#[derive(Clone, Copy)]
pub(crate) struct Lines<'a, 'b> {
    pub operation: &'static str,
    /// Where the expression's first array lives, and so where the results do.
    pub location: Location,
    pub formula: &'a Formula<'b>,
    pub axis: usize,
}

/// Work on some lines, as the rows of a matrix, and on their rows of the results.
type LineWork<'a> = &'a dyn Fn(&mut [Output], View) -> Result<()>;

impl Lines<'_, '_> {
    pub fn len(self) -> usize {
        self.formula.shape()[self.axis]
    }

    /// The layout of results that have `len` elements for each line. Those are contiguous.
    pub fn layout(self, len: usize) -> Layout {
        let mut shape = self.formula.shape().to_vec();
        shape[self.axis] = len;
        Layout::nested(&shape, self.axes())
    }

    /// The axes, with that of the lines last.
    fn axes(self) -> impl DoubleEndedIterator<Item = usize> {
        (0..self.formula.shape().len()).filter(move |&axis| axis != self.axis).chain([self.axis])
    }

    /// An array with a line for each of the formula's, as a matrix of those, if strides can describe that.
    fn as_rows<S: Access>(self, array: Strided<S>) -> Option<Strided<S>> {
        let len = array.shape()[self.axis];
        let shape = [array.layout().len() / len, len];
        array.permuted(&SmallVec::<[_; 4]>::from_iter(self.axes()))?.restrided(&shape)
    }

    /// Writes every element of the results, which have the [`layout`](Self::layout). They are the first of each line in this `order`.
    pub fn sort<'r>(
        self,
        values: Option<ViewMut<'r>>,
        places: Option<ViewMut<'r>>,
        order: Order,
    ) -> Result<()> {
        let has_values = values.is_some();
        let results = SmallVec::<[_; 2]>::from_iter(values.into_iter().chain(places));
        if results[0].is_empty() {
            return Ok(());
        }
        let comparisons = 2.0 + (results[0].shape()[self.axis] as f64).log2();
        let rows = results.into_iter().map(|result| self.as_rows(result).expect("it has the layout"));
        self.run(comparisons, &mut SmallVec::<[_; 2]>::from_iter(rows), &|results, lines| {
            let mut results = results.iter_mut().map(Output::get_mut);
            let values = has_values.then(|| results.next()).flatten();
            lines.backend().sort(values, results.next(), lines, order)
        })
    }

    /// Writes the quantile `q` of each line to `dst`, which is row-major and lacks their axis.
    pub fn quantile(self, dst: ViewMut, q: f64) -> Result<()> {
        let (count, position) = (dst.layout().len(), q * (self.len() - 1) as f64);
        if count == 0 {
            return Ok(());
        }
        self.run(3.0, &mut [dst.restrided(&[count]).expect("it is row-major")], &|dst, lines| {
            let backend = lines.backend();
            let (dtype, count, dst) = (lines.dtype(), lines.shape()[0], dst[0].get_mut());
            let mut three =
                Strided::allocate(self.operation, backend, dtype, Layout::row_major(&[count, 3]))?;
            backend.order_statistics(three.view_mut(), lines, position as usize)?;
            let inputs = Vec::from_iter((0..3).map(|column| Input::from(three.view().indexed(1, column))));
            let formula = Formula::new(&[count], inputs, |builder| {
                let fraction = builder.scalar(Type::F64, position.fract().to_bits());
                quantile(
                    std::array::from_fn(|input| Value::new(dtype, &builder.load(input, dtype))),
                    fraction,
                )
                .cast(dst.dtype())
            });
            formula.run(None, dst)
        })
    }

    /// Runs `work`, which takes about this many `comparisons` for each element. The `results` have a row for each line.
    fn run(self, comparisons: f64, results: &mut [ViewMut], work: LineWork) -> Result<()> {
        let Self { operation, location, formula, .. } = self;
        let backend =
            choose_backend(operation, formula.arrays().map(View::location).chain([location]), || {
                let bytes =
                    formula.arrays().map(View::distinct_bytes).chain(results.iter().map(ViewMut::bytes));
                let elements: f64 = formula.shape().iter().map(|&len| len as f64).product();
                Work {
                    dtype: f64::DTYPE,
                    cost: (COMPARISON_PRODUCTS * comparisons * elements).into(),
                    bytes: bytes.map(|bytes| bytes as f64).sum(),
                }
            })?;
        with_cpu_fallback(backend, location.is_host(), |backend| self.cover(backend, results, work))
    }

    /// Takes the lines together, or else in halves: if memory is refused, or if evaluating them all at once would take much.
    fn cover(self, backend: &'static dyn Backend, results: &mut [ViewMut], work: LineWork) -> Result<()> {
        let (shape, rows) =
            (self.formula.shape(), self.formula.as_array().and_then(|array| self.as_rows(array)));
        let in_place = rows.filter(|rows| self.len() == 1 || rows.strides()[1] == 1);
        let Some(axis) = self.axes().find(|&axis| axis != self.axis && shape[axis] > 1) else {
            return self.attempt(backend, in_place, results, work).map_err(|failure| failure.error);
        };
        let in_halves = |results: &mut [ViewMut]| {
            let (middle, rows_each) = (shape[axis] / 2, results[0].shape()[0] / shape[axis]);
            [(0, middle), (middle, shape[axis] - middle)].into_iter().try_for_each(|(first, len)| {
                let formula = &self.formula.rearranged(Rearrangement::Slice { axis, first, len });
                let rows = results
                    .iter_mut()
                    .map(|result| result.view_mut().along(0, first * rows_each..(first + len) * rows_each));
                Lines { formula, ..self }.cover(backend, &mut Vec::from_iter(rows), work)
            })
        };
        if in_place.is_none()
            && shape.iter().product::<usize>() > MOST_EVALUATED_BYTES / self.formula.dtype().size()
        {
            return in_halves(results);
        }
        self.attempt(backend, in_place, results, work)
            .or_else(|failure| failure.retry_in_parts(|| in_halves(results)))
    }

    /// `in_place` is the formula's array, if its lines are contiguous rows as they lie.
    fn attempt(
        self,
        backend: &'static dyn Backend,
        in_place: Option<View>,
        results: &mut [ViewMut],
        work: LineWork,
    ) -> Result<(), RetryableError> {
        let Self { operation, location, formula, .. } = self;
        let evaluated;
        let lines = match in_place {
            Some(lines) => lines,
            None => {
                let elements =
                    Temporaries::on(operation, backend).evaluate(location, formula, self.layout(self.len()));
                evaluated = elements.map_err(|error| RetryableError::new(error, Some(backend)))?;
                self.as_rows(evaluated.view()).expect("it has the layout")
            }
        };
        let mut outputs = SmallVec::<[_; 2]>::from_iter(
            results.iter_mut().map(|result| Output::Overwritten(result.view_mut())),
        );
        Call::elementwise(operation).on(Some(backend)).attempt(
            &mut outputs,
            &[lines],
            &mut |outputs, lines| work(outputs, lines[0].view()),
        )
    }
}

/// Makes an array of the places, in row-major order, at which a formula is true. `build` is given their number, and a closure that
/// writes them all to a compact array.
pub(crate) fn true_places<X>(
    operation: &'static str,
    location: Location,
    formula: &Formula,
    build: impl Fn(usize, &mut dyn FnMut(ViewMut) -> Result<()>) -> Result<X>,
) -> Result<X> {
    let layout = Layout::row_major(formula.shape());
    let len = layout.len();
    within_longest_line(operation, "a mask", len)?;
    let locations = formula.arrays().map(View::location).chain([location]);
    let backend = choose_backend(operation, locations, || Work {
        dtype: DType::Bool,
        cost: 0.0.into(),
        bytes: len as f64,
    })?;
    let in_place =
        formula.as_array().and_then(|mask| mask.restrided(&[len])).filter(|mask| mask.strides() == [1]);
    with_temporaries(operation, backend, location.is_host(), |backend, temporaries| {
        let evaluated;
        let mask = match &in_place {
            Some(mask) => mask.view(),
            None => {
                evaluated = temporaries.evaluate(location, formula, layout.clone())?;
                evaluated.view().restrided(&[len]).expect("it is row-major")
            }
        };
        let count_in = |mask: View| -> Result<usize> {
            let mut count = [0_usize];
            fused::reduce(
                operation,
                mask.location(),
                ViewMut::of_slice(&mut count, &[1]),
                &Formula::array(mask)?,
                Reduction::Count,
            )?;
            Ok(count[0])
        };
        let total = count_in(mask.view())?;
        build(total, &mut |mut places| {
            let mut found = 0;
            in_pieces(
                &[len],
                |_| 1.0,
                |piece| {
                    let (first, part) = (piece[0].start, mask.view().part(piece));
                    let count = if piece[0].len() == len { total } else { count_in(part.view())? };
                    if count > 0 {
                        let places = Output::Overwritten(places.view_mut().along(0, found..found + count));
                        Call::elementwise(operation).on(Some(backend)).attempt(
                            &mut [places],
                            &[part],
                            &mut |places, mask| {
                                mask[0].backend().true_places(places[0].get_mut(), mask[0].view())?;
                                if first == 0 {
                                    return Ok(());
                                }
                                let shifted = Formula::new(&[count], Vec::new(), |builder| {
                                    Value::new(
                                        usize::DTYPE,
                                        &[builder.load(0, usize::DTYPE)[0]
                                            + builder.scalar(Type::U64, first as u64)],
                                    )
                                });
                                shifted.update(places[0].get_mut())
                            },
                        )?;
                    }
                    found += count;
                    Ok(())
                },
            )
        })
    })
}
