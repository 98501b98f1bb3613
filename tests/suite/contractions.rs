//! `einsum` and `tensordot`, against a plain loop over all the indices.

use std::collections::BTreeMap;

use ndarray::Dimension;
use ndarray_accel::{Numeric, einsum};

use crate::memory::{MIB, within};
use crate::support::*;

/// The sum over every value of every letter. Axes of length one broadcast.
fn by_loops(terms: &[String], output: &str, operands: &[ArrayD<Complex64>]) -> ArrayD<Complex64> {
    let mut lengths = BTreeMap::new();
    for (letter, &len) in
        terms.iter().zip(operands).flat_map(|(term, operand)| term.chars().zip(operand.shape()))
    {
        let known = lengths.entry(letter).or_insert(len);
        *known = if *known == 1 { len } else { *known };
    }
    let numbers = |term: &str| {
        Vec::from_iter(term.chars().map(|letter| lengths.keys().position(|&key| key == letter).unwrap()))
    };
    let offset = |at: &[usize], numbers: &[usize], shape: &[usize]| {
        numbers.iter().zip(shape).fold(0, |offset, (&number, len)| offset * len + at[number] % len)
    };
    let (of_terms, of_output, shape) = (
        Vec::from_iter(terms.iter().map(|term| numbers(term))),
        numbers(output),
        Vec::from_iter(output.chars().map(|letter| lengths[&letter])),
    );
    let mut sums = vec![c64(0, 0); shape.iter().product()];
    for at in ndarray::indices(Vec::from_iter(lengths.values().copied())) {
        let factors = operands.iter().zip(&of_terms).map(|(operand, numbers)| {
            operand.as_slice().unwrap()[offset(at.slice(), numbers, operand.shape())]
        });
        sums[offset(at.slice(), &of_output, &shape)] += factors.product::<Complex64>();
    }
    ArrayD::from_shape_vec(shape, sums).unwrap()
}

/// Checks the `written` subscripts, which mean the same as `terms -> output`. The entries are small integers, so every order is exact.
fn check<S: Site, A: Numeric>(
    written: &str,
    (terms, output): (&[String], &str),
    shapes: &[Vec<usize>],
    seed: u64,
    of: fn(Complex64) -> A,
) {
    let mut random = fastrand::Rng::with_seed(seed);
    let is_complex = of(c64(0, 1)) != of(c64(0, 0));
    let mut draw = |shape: &Vec<usize>| {
        ArrayD::from_shape_simple_fn(&shape[..], || {
            c64(random.i8(-1..=2), if is_complex { random.i8(-1..=1) } else { 0 })
        })
    };
    let operands = Vec::from_iter(shapes.iter().map(&mut draw));
    let layouts = Vec::from_iter(shapes.iter().map(|_| LAYOUTS[random.usize(..10).saturating_sub(4)]));
    let placed = Vec::from_iter(
        operands
            .iter()
            .zip(&layouts)
            .map(|(operand, &layout)| place::<S, A, IxDyn>(&operand.mapv(of), layout)),
    );
    let views = Vec::from_iter(placed.iter().map(Placed::view));
    let got = einsum(written, &Vec::from_iter(&views)[..]).unwrap().to_host().unwrap();
    assert!(
        got.is_standard_layout() && got == by_loops(terms, output, &operands).mapv(of),
        "{written} of {shapes:?} in {layouts:?}"
    );
}

fn check_explicit<S: Site, A: Numeric>(
    written: &str,
    len: impl Fn(char) -> usize,
    seed: u64,
    of: fn(Complex64) -> A,
) {
    let (inputs, output) = written.split_once("->").unwrap();
    let terms = Vec::from_iter(inputs.split(',').map(String::from));
    check::<S, A>(
        written,
        (&terms, output),
        &Vec::from_iter(terms.iter().map(|term| term.chars().map(&len).collect())),
        seed,
        of,
    );
}

fn random_specifications<S: Site, A: Numeric>(seeds: std::ops::Range<u64>, of: fn(Complex64) -> A) {
    for seed in seeds {
        let mut random = fastrand::Rng::with_seed(seed);
        // The letters Y and Z stand for the last two axes of an ellipsis.
        let (letters, hidden) = (['a', 'b', 'c', 'D', 'e'], if seed % 3 == 0 { "YZ" } else { "" });
        let lengths = BTreeMap::from_iter(letters.into_iter().chain(hidden.chars()).map(|letter| {
            (letter, [1, 2, 2, 3, 3, 4, 5][random.usize(..7)] * usize::from(random.u8(..60) > 0))
        }));
        let (mut terms, mut written, mut shapes) = (Vec::new(), Vec::new(), Vec::new());
        for _ in 0..if seed % 20 == 1 { 10 } else { random.usize(1..=4) } {
            let named = String::from_iter((0..random.usize(..=4)).map(|_| letters[random.usize(..5)]));
            let ((before, after), own) =
                (named.split_at(random.usize(..=named.len())), &hidden[random.usize(..=hidden.len())..]);
            let (term, broadcast) =
                (format!("{before}{own}{after}"), char::from(*random.choice(b"abcDeYZ.......").unwrap()));
            shapes.push(
                term.chars().map(|letter| if letter == broadcast { 1 } else { lengths[&letter] }).collect(),
            );
            written.push(format!("{before}{}{after}", if hidden.is_empty() { " " } else { "..." }));
            terms.push(term);
        }
        let (all, mut written) = (terms.concat(), written.join(","));
        let (hidden, uses) =
            (String::from_iter(hidden.chars().filter(|&letter| all.contains(letter))), |letter: char| {
                all.matches(letter).count()
            });
        let mut kept = Vec::from_iter("Dabce".chars().filter(|&letter| uses(letter) == 1));
        let mut output = format!("{hidden}{}", String::from_iter(&kept));
        if random.u8(..4) > 0 {
            kept = letters.into_iter().filter(|&letter| uses(letter) > 0 && random.bool()).collect();
            random.shuffle(&mut kept);
            let (before, after) = kept.split_at(random.usize(..=kept.len()));
            let [before, after] = [before, after].map(String::from_iter);
            (output, written) =
                (format!("{before}{hidden}{after}"), format!("{written}->{before}...{after}"));
        }
        check::<S, A>(&written, (&terms, &output), &shapes, seed, of);
    }
}

#[test]
fn random_specifications_on_the_host() {
    random_specifications::<Host, f64>(0..300, |z| z.re);
}

#[test]
fn random_specifications_of_every_kind_of_element() {
    random_specifications::<Resident, f64>(300..600, |z| z.re);
    random_specifications::<Resident, Complex32>(600..700, |z| Complex32::new(z.re as f32, z.im as f32));
    random_specifications::<Resident, i8>(700..760, |z| z.re as i64 as i8);
    random_specifications::<Resident, f16>(760..820, |z| f16::from_f64(z.re));
}

/// These are large enough to be products: with no copy, as a batch over some of their rows, or after a copy.
#[test]
fn products_in_every_arrangement() {
    let specifications = [
        "pqs,qj->pjs",
        "pqs,qj->jsp",
        "pqs,sqj->jp",
        "pqs,jqs->pj",
        "pqs,psj->qpj",
        "qsp,sjp->qjp",
        "pqs,s->qp",
        "pq,qs,sj,j->p",
    ];
    each!(written in specifications, seed in 0..4, {
        let len = |letter: char| [('p', 9), ('q', 12), ('s', 17), ('j', 13)].into_iter().find(|pair| pair.0 == letter).unwrap().1;
        check_explicit::<Resident, f64>(written, len, seed, |z| z.re);
        check_explicit::<Resident, f16>(written, len, seed, |z| f16::from_f64(z.re));
    });
}

#[test]
fn cases_that_have_gone_wrong_elsewhere() {
    let range = |shape: &[usize]| {
        ArrayD::from_shape_vec(shape, (0..shape.iter().product::<usize>() as i32).collect()).unwrap()
    };
    assert_eq!(einsum("iij->ij", (&range(&[2, 2, 3]),)).unwrap(), array![[0, 1, 2], [9, 10, 11]].into_dyn());
    assert_eq!(einsum("iij->i", (&range(&[2, 2, 3]),)).unwrap(), array![3, 30].into_dyn());
    assert_eq!(
        einsum("ij,jk->ik", (&array![[2], [3]], &array![[1, 10], [100, 1000]])).unwrap(),
        array![[202, 2020], [303, 3030]].into_dyn()
    );
    assert_eq!(
        einsum("ak,jk->j", (&range(&[2, 3]), &range(&[4, 3]))).unwrap(),
        array![19, 64, 109, 154].into_dyn()
    );
    // An intermediate of f16 would overflow.
    let [large, small] = [1024.0, 1.0 / 16_777_216.0].map(|x| Array2::from_elem((64, 64), f16::from_f32(x)));
    assert_eq!(einsum("ij,jk,ki", (&large, &large, &small)).unwrap()[[]], f16::from_f32(16_384.0));
}

#[test]
fn long_sums_of_constants_stay_accurate() {
    let (tall, n) = (Array2::from_elem((1 << 19, 3), 0.1_f32), f64::from(1 << 19));
    for (written, terms) in [("ij,ik->jk", n), ("ij,ij->j", n), ("ij,ij", 3.0 * n), ("ij,ik->j", 3.0 * n)] {
        let (sums, exact) = (einsum(written, (&tall, &tall)).unwrap(), terms * f64::from(0.1_f32).powi(2));
        assert!(
            sums.iter().all(|&sum| (f64::from(sum) / exact - 1.0).abs() < 32.0 * f64::from(f32::EPSILON)),
            "{written}: {sums}"
        );
    }
}

#[test]
fn a_chain_builds_no_large_intermediate() {
    // From left to right, the first product would take 320 gigabytes.
    let thin = Array2::<f64>::ones((200_000, 2));
    assert_eq!(
        einsum("ia,ja,jb,kb,kc->ic", (&thin, &thin, &thin, &thin, &thin)).unwrap(),
        (&thin * 16e10).into_dyn()
    );
}

#[test]
fn tensordot_is_einsum_with_numbers() {
    let draw =
        |shape: [usize; 3], seed| DeviceArray::<f64, _>::random_normal(shape, seed, &device()).unwrap();
    let (a, b) = (draw([3, 4, 5], 1), draw([5, 6, 3], 2));
    for (axes, b_axes, written) in [
        (&[2][..], &[0][..], "ijk,klm->ijlm"),
        (&[0, 2], &[2, 0], "ijk,kli->jl"),
        (&[], &[], "ijk,lmn->ijklmn"),
    ] {
        assert_eq!(a.tensordot(&b, axes, b_axes).unwrap(), einsum(written, (&a, &b)).unwrap());
    }
    for (axes, b_axes) in [(&[0][..], &[0][..]), (&[3], &[0]), (&[2], &[]), (&[2, 2], &[0, 0])] {
        assert!(matches!(a.tensordot(&b, axes, b_axes), Err(Error::Shape { .. })));
    }
}

#[test]
fn errors_name_the_index_and_the_operands() {
    let (a, b) = (Array2::<f32>::zeros((2, 3)), Array2::<f32>::zeros((4, 5)));
    for (written, problem) in [
        (
            "ij,jk",
            "index 'j' has length 3 in operand 0, of shape [2, 3], but 4 in operand 1, of shape [4, 5]",
        ),
        ("...,...", "axis -2 of the ellipsis has length 2 in operand 0"),
        ("ij,kk", "index 'k' is repeated in operand 1"),
        ("ij,k", "the subscripts \"k\" name 1 axes, but operand 1 has shape [4, 5]"),
        ("ij", "the subscripts \"ij\" are for 1 operands, but there are 2"),
        ("ij,kl->m", "index 'm' of the output is in no operand"),
        ("ij,kl->ii", "index 'i' is twice in the output"),
        ("ij,k...->i", "the ellipsis of operand 1 stands for axes"),
        ("ij,k2", "the subscripts \"k2\" of operand 1 have the character '2'"),
        ("ij,kl->i->j", "of the output have the character '-'"),
    ] {
        let message = einsum(written, (&a, &b)).unwrap_err().to_string();
        assert!(message.contains(problem), "{message}");
    }
    let (one, none): (_, &[&Array2<f32>]) = (arr0(1_f32), &[]);
    let long = one.broadcast(1 << 40).unwrap();
    assert!(matches!(einsum("", none), Err(Error::InvalidArgument { .. })));
    assert!(matches!(einsum(&",".repeat(32), &[&one; 33][..]), Err(Error::TooLarge { .. })));
    assert!(matches!(einsum("i,j->ij", (&long, &long)), Err(Error::TooLarge { .. })));
    assert!(matches!(einsum("...", (&one.broadcast(vec![1; 65]).unwrap(),)), Err(Error::TooLarge { .. })));
}

#[test]
fn random_text_is_refused_or_means_what_it_says() {
    let (a, mut random, mut accepted) = (array![[1, 2], [3, 4]], fastrand::Rng::with_seed(9), 0);
    let pieces = ["i", "j", "K", "ij", "ji", "ij,", ",", "->", "-", ">", ".", "...", " ", "μ", "\0", "1"];
    for _ in 0..30_000 {
        let text = String::from_iter((0..random.usize(..6)).map(|_| pieces[random.usize(..pieces.len())]));
        match einsum(&text, (&a, &a)) {
            Ok(result) => {
                assert!(
                    text.replacen("->", "", 1).replace("...", "").chars().all(|c| "ijK, ".contains(c)),
                    "{text}"
                );
                assert!(
                    result.shape().iter().all(|&len| len == 2) && (17..=100).contains(&result.sum()),
                    "{text}"
                );
                accepted += 1;
            }
            Err(error) => {
                assert!(matches!(error, Error::Shape { .. } | Error::InvalidArgument { .. }), "{error}")
            }
        }
    }
    assert!(accepted > 50, "{accepted}");
}

#[test]
fn host_operands_go_through_a_small_device() {
    within(2 * MIB, || {
        let a = Array3::from_shape_fn((90, 80, 70), |(i, j, k)| ((i + 2 * j + 3 * k) % 5) as f64);
        let (b, c) = (Array2::from_elem((80, 80), 2.0), Array2::from_elem((70, 70), 0.5));
        let sums = a.sum_axis(Axis(2)).sum_axis(Axis(1));
        assert_eq!(
            einsum("ijk,jm,kn->nmi", (&a, &b, &c)).unwrap(),
            sums.broadcast((70, 80, 90)).unwrap().into_dyn()
        );
        assert_eq!(einsum("ijk,jk->i", (&a, &Array2::ones((80, 70)))).unwrap(), sums.into_dyn());
    });
}
