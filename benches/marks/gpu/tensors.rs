//! Contractions, sorting and scattering, against PyTorch on row-major operands. Ours are timed in both memory orders.

use anyhow::Result;
use ndarray::{Axis, Ix1, IxDyn, ShapeBuilder};
use ndarray_accel::prelude::*;
use ndarray_accel::{Precision, einsum};

use crate::harness::{Amount, Table, time};
use crate::python::Script;

type Tensor<A> = DeviceArray<A, IxDyn>;

struct Cases<'a> {
    table: &'a Table,
    gpu: &'a Device,
    pytorch: Option<Script>,
}

impl Cases<'_> {
    /// Times `ours` beside PyTorch's call, which knows the operands as `x`.
    fn add<A: Precision>(
        &mut self,
        name: &str,
        theirs: &str,
        shapes: &[&[usize]],
        ours: &dyn Fn(&mut [Tensor<A>]) -> Result<()>,
    ) -> Result<()> {
        let largest =
            shapes.iter().max_by_key(|shape| shape.iter().product::<usize>()).copied().unwrap_or_default();
        let (bits, size) =
            (8 * size_of::<A>(), Vec::from_iter(largest.iter().map(usize::to_string)).join("×"));
        let case = format!("gpu/tensors {name} f{bits} {size}");
        if !self.table.wants(&case) {
            return Ok(());
        }
        let script = match &mut self.pytorch {
            Some(script) => script,
            none => none.insert(Script::with_pytorch(include_str!("tensors.py"), "")?),
        };
        let [peer] = script.ask(
            &shapes.iter().fold(format!("float{bits};{theirs}"), |line, shape| format!("{line};{shape:?}")),
        );
        let orders = if largest.iter().filter(|&&len| len > 1).count() > 1 { 2 } else { 1 };
        for (column_major, order) in [(false, "C"), (true, "F")].into_iter().take(orders) {
            let draw = |(seed, shape): (u64, &&[usize])| {
                Tensor::<A>::random_normal(IxDyn(shape).set_f(column_major), seed, self.gpu)
            };
            let mut operands = (0..).zip(shapes).map(draw).collect::<Result<Vec<_>, _>>()?;
            let bytes = Amount::Bytes(operands.iter().map(|operand| operand.len() * size_of::<A>()).sum());
            self.table.row(
                &format!("{case} {order}"),
                time(self.gpu, || ours(&mut operands))?,
                bytes,
                ("PyTorch", peer),
            );
        }
        Ok(())
    }

    fn contraction(&mut self, subscripts: &str, shapes: &[&[usize]]) -> Result<()> {
        let theirs = format!("torch.einsum('{subscripts}', *x)");
        self.add::<f64>(subscripts, &theirs, shapes, &|x| {
            Ok(einsum(subscripts, &Vec::from_iter(&*x)[..]).map(drop)?)
        })
    }

    /// The sort is for values and places together, as PyTorch's is.
    fn lines<A: Precision>(&mut self, [count, len, k]: [usize; 3]) -> Result<()> {
        let (shapes, top_k) =
            (&[&[count, len][..]], |x: &[Tensor<A>], k| Ok(x[0].lazy().top_k_axis(Axis(1), k).map(drop)?));
        self.add("sort", "x[0].sort(stable=True)", shapes, &|x| top_k(x, len))?;
        self.add(&format!("top {k}"), &format!("x[0].topk({k})"), shapes, &|x| top_k(x, k))?;
        self.add::<A>("median", "x[0].median(1)", shapes, &|x| {
            Ok(x[0].lazy().quantile_axis(Axis(1), 0.5).map(drop)?)
        })
    }
}

pub fn run(table: &Table, gpu: &Device) -> Result<()> {
    let mut cases = Cases { table, gpu, pytorch: None };
    for n in [48, 128] {
        let (four, two) = (&[n; 4][..], &[n; 2][..]);
        cases.contraction("pqrs,rs->pq", &[four, two])?;
        cases.contraction("prqs,rs->pq", &[four, two])?;
        cases.contraction("pqrs,pi,qj,rk,sl->ijkl", &[four, two, two, two, two])?;
    }
    for shape in [[1 << 20, 4, 4], [1 << 16, 13, 13]] {
        cases.contraction("nij,njk,nlk->nil", &[&shape[..]; 3])?;
    }
    for sizes in [
        [1, 1 << 27, 100],
        [1, 1_000_003, 100],
        [100, 300_007, 32],
        [16_384, 16_384, 32],
        [30_011, 2500, 32],
        [100_003, 600, 8],
        [1 << 20, 128, 8],
        [1 << 22, 9, 3],
    ] {
        cases.lines::<f32>(sizes)?;
    }
    for sizes in [[1, 1 << 25, 100], [8192, 8192, 32], [1 << 19, 128, 8]] {
        cases.lines::<f64>(sizes)?;
    }
    for [count, width, rows] in
        [[1 << 22, 64, 1000], [1 << 24, 1, 1000], [1 << 20, 100, 100_000], [1 << 14, 1024, 10]]
    {
        let labels = (DeviceArray::<f64, Ix1>::random_uniform(count, 1, gpu)?.lazy() * rows as f64)
            .cast::<usize>()
            .eval()?;
        cases.add::<f32>(
            &format!("index_add into {rows}"),
            "x[0].index_add_(0, labels, x[1])",
            &[&[rows, width], &[count, width]],
            &|x| {
                let (sums, source) = x.split_at_mut(1);
                Ok(sums[0].index_add(Axis(0), &labels, &source[0])?)
            },
        )?;
    }
    Ok(())
}
