//! The compiled loops that fold the terms of one block into its totals.

use std::iter::zip;

use super::functions::Real;
use super::grid::Terms;
use crate::backend::cpu::runtime::vectors::{
    STREAMS, for_each_stream, prevent_loop_vectorization, vectorized,
};

/// The terms that a running total takes before it is joined to the next level, and the totals that this one takes.
const RUNS: [usize; 2] = [16, 8];

/// An operation that is associative and commutative up to rounding.
pub(super) trait Join {
    const NEUTRAL: f32;
    fn join<S: Real>(a: S, b: S) -> S;
}

pub(super) struct Sum;
pub(super) struct Least;

impl Join for Sum {
    const NEUTRAL: f32 = -0.0;

    #[inline(always)]
    fn join<S: Real>(a: S, b: S) -> S {
        a + b
    }
}

impl Join for Least {
    const NEUTRAL: f32 = f32::INFINITY;

    #[inline(always)]
    fn join<S: Real>(a: S, b: S) -> S {
        a.lesser(b)
    }
}

/// Joins a `term` of each pair of values to its total. The term is also given that total's centre. `W` values of `S` fill a vector.
pub(super) fn accumulate<J: Join, T: Copy, S: Real, const W: usize>(
    totals: &mut [f64],
    centres: &[f64],
    terms: Terms<T>,
    term: impl Fn(T, T, f64) -> S + Copy,
) {
    match terms.grid.is_along {
        true => vectorized(
            #[inline(always)]
            move || along::<J, T, S, W>(totals, centres, terms, term),
        ),
        false => vectorized(
            #[inline(always)]
            move || across::<J, T, S, false>(totals, centres, terms, term),
        ),
    }
}

/// Adds each line times its weight, and times a `scale`, to the totals.
pub(super) fn add_weighted<T: Real>(totals: &mut [f64], zeros: &[f64], terms: Terms<T>, scale: f64) {
    vectorized(
        #[inline(always)]
        move || across::<Sum, T, f64, true>(totals, zeros, terms, move |x, y, _| (x * y).into() * scale),
    );
}

#[inline(always)]
fn along<J: Join, T: Copy, S: Real, const W: usize>(
    totals: &mut [f64],
    centres: &[f64],
    terms: Terms<T>,
    term: impl Fn(T, T, f64) -> S + Copy,
) {
    let (lines, len, odd) = (&terms.grid.lines[..], terms.grid.len, terms.grid.parts - 1);
    // Too few lines for the streams are each cut into pieces, of an even length since complex terms are pairs.
    let is_cut = lines.len() < STREAMS - 1 && len >= 2 * STREAMS * W;
    let piece = if is_cut { len / (2 * STREAMS) * 2 } else { len };
    let mut first = if piece < W { lines.len() } else { 0 };
    while first < lines.len() {
        let taken = if is_cut { STREAMS } else { STREAMS.min(lines.len() - first) };
        let (mut pieces, mut places, mut own_centres) =
            ([[&[][..]; 2]; STREAMS], [0; STREAMS], [[0.0; 2]; STREAMS]);
        for k in 0..STREAMS {
            let (line, start) = if is_cut { (first, k * piece) } else { (first + k.min(taken - 1), 0) };
            (pieces[k], places[k]) = (terms.part(line, start..start + piece), lines[line].total);
            own_centres[k] = [centres[places[k]], centres[places[k] + odd]];
        }
        // Were the lanes joined in place, the compiler would lay its vectors across the lines to suit this step.
        let lanes = std::hint::black_box(fold_together::<J, T, S, W>(pieces, own_centres, term));
        for (lanes, &place) in zip(&lanes, &places).take(taken) {
            let mut pair = [lanes[0], lanes[1]];
            for lane in 2..W {
                pair[lane % 2] = J::join(pair[lane % 2], lanes[lane]);
            }
            if odd == 0 {
                totals[place] = J::join(totals[place], J::join(pair[0], pair[1]).into());
            } else {
                zip(&mut totals[place..], pair)
                    .for_each(|(total, part)| *total = J::join(*total, part.into()));
            }
        }
        first += if is_cut { 1 } else { STREAMS };
    }
    let done = if is_cut {
        STREAMS * piece
    } else if piece < W {
        0
    } else {
        len
    };
    for (index, line) in lines.iter().enumerate().take(if done < len { usize::MAX } else { 0 }) {
        let [x, y] = terms.part(index, done..len);
        for (i, (&x, &y)) in zip(x, y).enumerate() {
            let place = line.total + (i & odd);
            totals[place] = J::join(totals[place], term(x, y, centres[place]).into());
        }
    }
}

/// Folds each of some `lines`, of one length of at least `W`, into the lanes of a vector. Even and odd terms have their own centre.
#[inline(always)]
fn fold_together<J: Join, T: Copy, S: Real, const W: usize>(
    lines: [[&[T]; 2]; STREAMS],
    centres: [[f64; 2]; STREAMS],
    term: impl Fn(T, T, f64) -> S,
) -> [[S; W]; STREAMS] {
    let (len, neutral) = (lines[0][0].len(), [[S::from(J::NEUTRAL); W]; STREAMS]);
    assert!(len >= W && lines.as_flattened().iter().all(|line| line.len() == len));
    macro_rules! each_lane {
        ($totals:ident = |$k:ident, $lane:ident| $value:expr) => {
            for_each_stream!($k => for $lane in 0..W {
                $totals[$k][$lane] = J::join($totals[$k][$lane], $value);
            })
        };
    }
    // SAFETY: every line has `len` values, and each use below stays under that.
    let term_at = |k: usize, first: usize, lane: usize| unsafe {
        term(
            *lines[k][0].get_unchecked(first + lane),
            *lines[k][1].get_unchecked(first + lane),
            centres[k][lane % 2],
        )
    };
    let (whole, mut totals, mut first) = (len / W * W, neutral, 0);
    while first < whole {
        let (mut runs, end) = (neutral, whole.min(first + RUNS[0] * RUNS[1] * W));
        while first < end {
            let (mut run, end) = (neutral, end.min(first + RUNS[0] * W));
            while first < end {
                prevent_loop_vectorization();
                each_lane!(run = |k, lane| term_at(k, first, lane));
                first += W;
            }
            each_lane!(runs = |k, lane| run[k][lane]);
        }
        each_lane!(totals = |k, lane| runs[k][lane]);
    }
    // The last vector overlaps the one before, so only its new lanes count.
    let mut totals = std::hint::black_box(totals);
    let seen = S::from((W - (len - whole)) as f32);
    each_lane!(
        totals = |k, lane| {
            let last = term_at(k, len - W, lane);
            if S::from(lane as f32) < seen { neutral[0][0] } else { last }
        }
    );
    totals
}

#[inline(always)]
fn across<J: Join, T: Copy, S: Real, const WEIGHTED: bool>(
    totals: &mut [f64],
    centres: &[f64],
    terms: Terms<T>,
    term: impl Fn(T, T, f64) -> S,
) {
    let (width, rows) = (terms.grid.len, terms.grid.rows);
    for (sheet, (totals, centres)) in
        zip(totals.chunks_exact_mut(width), centres.chunks_exact(width)).enumerate()
    {
        let (mut line, end) = (sheet * rows, (sheet + 1) * rows);
        while line + STREAMS <= end {
            let row = |k: usize| terms.both(line + k);
            join_rows::<J, T, S, WEIGHTED, STREAMS>(totals, centres, [row(0), row(1), row(2), row(3)], &term);
            line += STREAMS;
        }
        (line..end).for_each(
            #[inline(always)]
            |line| join_rows::<J, T, S, WEIGHTED, 1>(totals, centres, [terms.both(line)], &term),
        );
    }
}

#[inline(always)]
fn join_rows<J: Join, T: Copy, S: Real, const WEIGHTED: bool, const N: usize>(
    totals: &mut [f64],
    centres: &[f64],
    rows: [[&[T]; 2]; N],
    term: &impl Fn(T, T, f64) -> S,
) {
    let width = totals.len();
    assert!(
        centres.len() == width
            && rows.iter().all(|[x, y]| x.len() == width && y.len() == if WEIGHTED { 1 } else { width })
    );
    for (i, total) in totals.iter_mut().enumerate() {
        // SAFETY: each has the same length as the totals, or is one weight.
        let of = |k: usize| unsafe {
            term(
                *rows[k][0].get_unchecked(i),
                *rows[k][1].get_unchecked(if WEIGHTED { 0 } else { i }),
                *centres.get_unchecked(i),
            )
        };
        let joined =
            if N == 1 { of(0) } else { J::join(J::join(of(0), of(1 % N)), J::join(of(2 % N), of(3 % N))) };
        *total = J::join(*total, joined.into());
    }
}

/// The first lane of a `line`, `from` this one on, whose value `matches`.
#[inline(always)]
pub(super) fn find<T: Copy>(line: &[T], from: usize, matches: impl Fn(T) -> bool) -> Option<usize> {
    const LANES: usize = 16;
    let Some(last) = line.len().checked_sub(LANES) else {
        return (from..line.len()).find(|&lane| matches(line[lane]));
    };
    let mut next = from;
    while next < line.len() {
        // The last chunk overlaps the one before.
        let first = next.min(last);
        let chunk: &[T; LANES] = line[first..].first_chunk().expect("the chunk is within the line");
        if chunk.iter().fold(false, |any, &value| any | matches(value)) {
            // Were the chunk not read afresh, the compiler would take the test above lane by lane.
            let (chunk, mut flags) = (std::hint::black_box(chunk), [0; LANES]);
            zip(&mut flags, chunk).for_each(|(flag, &value)| *flag = u8::from(matches(value)));
            let found = u128::from_le_bytes(std::hint::black_box(flags)) >> (8 * (next - first));
            return (found != 0).then(|| next + found.trailing_zeros() as usize / 8);
        }
        next += LANES;
    }
    None
}
