//! Reads NumPy's notation for a contraction, and checks it against the operands' shapes.

use std::fmt;
use std::iter::zip;

use smallvec::SmallVec;

use crate::backend::View;
use crate::backend::fused::Shape;
use crate::types::error::{Result, require};

const OPERATION: &str = "einsum";
/// The most axes that an ellipsis may stand for. With the letters, they are within the limit on indices.
const ELLIPSIS_LIMIT: usize = 64;
const _: () = assert!(2 * 26 + ELLIPSIS_LIMIT <= crate::dispatch::contraction::INDEX_LIMIT);

/// A contraction, with its indices numbered from zero.
pub(super) struct Subscripts {
    /// The length of each index.
    pub lengths: Shape,
    /// The index of each axis of each operand.
    pub operands: Vec<Shape>,
    pub result: Shape,
}

/// An index as it is written. They sort as in an implicit output.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Label {
    /// An axis under an ellipsis, counted back from its end, which is −1.
    Hidden(isize),
    Letter(char),
}

impl fmt::Display for Label {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Hidden(axis) => write!(f, "axis {axis} of the ellipsis"),
            Self::Letter(letter) => write!(f, "index '{letter}'"),
        }
    }
}

/// The subscripts of one operand, or of the output.
struct Term<'a> {
    /// The text before an ellipsis, and that after it if there is one. Both are only letters and spaces.
    before: &'a str,
    after: Option<&'a str>,
}

impl<'a> Term<'a> {
    fn parse(text: &'a str, owner: fmt::Arguments) -> Result<Self> {
        let (before, after) =
            text.split_once("...").map_or((text, None), |(before, after)| (before, Some(after)));
        let stray = before
            .chars()
            .chain(after.unwrap_or_default().chars())
            .find(|&c| c != ' ' && !c.is_ascii_alphabetic());
        require!(
            stray.is_none(),
            InvalidArgument,
            OPERATION,
            "the subscripts {text:?} of {owner} have the character {:?}, but may have only letters a–z and A–Z, and one \"...\"",
            stray.unwrap_or_default()
        );
        Ok(Self { before, after })
    }

    /// The labels of the axes, if the ellipsis stands for this many.
    fn labels(&self, hidden: usize) -> impl Iterator<Item = Label> {
        let letters = |text: &'a str| text.chars().filter(|&c| c != ' ').map(Label::Letter);
        letters(self.before)
            .chain((-(hidden as isize)..0).map(Label::Hidden))
            .chain(letters(self.after.unwrap_or_default()))
    }
}

/// What is known of an index.
struct Index {
    label: Label,
    len: usize,
    /// The operand that gave it that length.
    operand: usize,
    /// The number of axes that have it.
    uses: usize,
}

impl Subscripts {
    pub fn parse(text: &str, operands: &[View]) -> Result<Self> {
        let (inputs, output) =
            text.split_once("->").map_or((text, None), |(inputs, output)| (inputs, Some(output)));
        let (terms, count) = (inputs.split(',').count(), operands.len());
        require!(
            terms == count,
            InvalidArgument,
            OPERATION,
            "the subscripts {text:?} are for {terms} operands, but there are {count}"
        );

        let (mut indices, mut of_operands) = (SmallVec::<[Index; 8]>::new(), Vec::with_capacity(count));
        for (operand, (text, array)) in zip(inputs.split(','), operands).enumerate() {
            let (term, shape) = (Term::parse(text, format_args!("operand {operand}"))?, array.shape());
            let letters = term.labels(0).count();
            require!(
                letters == shape.len() || letters < shape.len() && term.after.is_some(),
                Shape,
                OPERATION,
                "the subscripts {text:?} name {letters} axes, but operand {operand} has shape {shape:?}"
            );
            let hidden = shape.len() - letters;
            require!(
                hidden <= ELLIPSIS_LIMIT,
                TooLarge,
                OPERATION,
                "the ellipsis of operand {operand} has {hidden} axes, past the limit of {ELLIPSIS_LIMIT}"
            );

            let mut own = Shape::new();
            for (label, &len) in zip(term.labels(hidden), shape) {
                let number = indices.iter().position(|index| index.label == label).unwrap_or_else(|| {
                    indices.push(Index { label, len, operand, uses: 0 });
                    indices.len() - 1
                });
                let is_square = zip(&own, shape).all(|(&earlier, &other)| earlier != number || other == len);
                require!(
                    is_square,
                    Shape,
                    OPERATION,
                    "{label} is repeated in operand {operand}, of shape {shape:?}, on axes of different lengths"
                );
                let index = &mut indices[number];
                if index.len == 1 {
                    (index.len, index.operand) = (len, operand);
                }
                require!(
                    len == index.len || len == 1,
                    Shape,
                    OPERATION,
                    "{label} has length {} in operand {}, of shape {:?}, but {len} in operand {operand}, of shape {shape:?}",
                    index.len,
                    index.operand,
                    operands[index.operand].shape()
                );
                index.uses += 1;
                own.push(number);
            }
            of_operands.push(own);
        }
        let result =
            output.map_or_else(|| Ok(implicit_output(&indices)), |text| explicit_output(text, &indices))?;
        Ok(Self { lengths: indices.iter().map(|index| index.len).collect(), operands: of_operands, result })
    }
}

/// The axes under the ellipsis, and then the letters that occur once, in alphabetical order with capitals first.
fn implicit_output(indices: &[Index]) -> Shape {
    let mut kept = Shape::from_iter(
        (0..indices.len())
            .filter(|&index| indices[index].uses == 1 || matches!(indices[index].label, Label::Hidden(_))),
    );
    kept.sort_by_key(|&index| indices[index].label);
    kept
}

fn explicit_output(text: &str, indices: &[Index]) -> Result<Shape> {
    let term = Term::parse(text, format_args!("the output"))?;
    let hidden = indices.iter().filter(|index| matches!(index.label, Label::Hidden(_)));
    if let (Some(index), None) = (hidden.clone().next(), term.after) {
        require!(
            false,
            InvalidArgument,
            OPERATION,
            "the ellipsis of operand {} stands for axes, but the output {text:?} has none",
            index.operand
        );
    }
    let mut kept = Shape::new();
    for label in term.labels(hidden.count()) {
        let number = indices.iter().position(|index| index.label == label);
        require!(number.is_some(), InvalidArgument, OPERATION, "{label} of the output is in no operand");
        require!(
            !kept.iter().any(|&earlier| Some(earlier) == number),
            InvalidArgument,
            OPERATION,
            "{label} is twice in the output"
        );
        kept.extend(number);
    }
    Ok(kept)
}
