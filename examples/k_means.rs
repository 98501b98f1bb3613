//! Clusters points by k-means, and then labels new points by a vote of their nearest neighbours. No point leaves the device.

use anyhow::{Result, ensure};
use ndarray::{Axis, Ix1, Ix2, arr0, s};
use ndarray_accel::einsum;
use ndarray_accel::prelude::*;

const POINTS: usize = 20_000;
const QUERIES: usize = 200;
const FEATURES: usize = 16;
const CLUSTERS: usize = 12;
const NEIGHBOURS: usize = 10;

type Points = DeviceArray<f32, Ix2>;

/// The squared distance from each row of `a` to each row of `b`, as |a|² + |b|² − 2 a·b.
fn squared_distances(a: DeviceView<f32, Ix2>, b: &Points) -> Result<Points> {
    let (mut distances, of_a, of_b) =
        (einsum("if,jf->ij", (&a, b))?.into_dimensionality::<Ix2>()?, a.vecdot(&a)?, b.vecdot(b)?);
    distances.update(|products| products * -2.0 + of_a.lazy().insert_axis(Axis(1)) + &of_b)?;
    Ok(distances)
}

fn main() -> Result<()> {
    // The points are scattered around centres that are far apart. The first few are kept back as queries.
    let device = Device::current()?;
    let true_centres = (Points::random_normal((CLUSTERS, FEATURES), 1, &device)?.lazy() * 6.0).eval()?;
    let draws = DeviceArray::<f64, Ix1>::random_uniform(QUERIES + POINTS, 2, &device)?;
    let truth = (draws.lazy() * CLUSTERS as f64).cast::<usize>().eval()?;
    let mut all = Points::random_normal((QUERIES + POINTS, FEATURES), 3, &device)?;
    all.add_multiple(1.0, &true_centres.index_select(Axis(0), &truth)?)?;
    let (queries, points) = (all.slice(s![..QUERIES, ..])?, all.slice(s![QUERIES.., ..])?.to_owned()?);

    // Each starting centre is the point that is farthest from those before it.
    let mut chosen = vec![0];
    let mut centres = points.index_select(Axis(0), &ndarray::aview1(&chosen))?;
    while chosen.len() < CLUSTERS {
        chosen.push(squared_distances(points.view(), &centres)?.lazy().min_axis(Axis(1))?.lazy().argmax()?);
        centres = points.index_select(Axis(0), &ndarray::aview1(&chosen))?;
    }

    // Lloyd's iteration moves each centre to the mean of the points that are nearest to it.
    let mut labels = DeviceArray::<usize, Ix1>::zeros(POINTS, &device)?;
    for step in 1.. {
        let nearest = squared_distances(points.view(), &centres)?.lazy().argmin_axis(Axis(1))?;
        if nearest == labels {
            println!("k-means of {POINTS} points on {device} settled in {step} steps");
            break;
        }
        labels = nearest;
        let (mut sums, mut counts) =
            (Points::zeros(centres.dim(), &device)?, Points::zeros((CLUSTERS, 1), &device)?);
        sums.index_add(Axis(0), &labels, &points)?;
        counts.index_add(Axis(0), &labels, &arr0(1.0))?;
        centres = (sums.lazy() / &counts).eval()?;
    }
    let misses = squared_distances(true_centres.view(), &centres)?;
    let worst = misses.lazy().min_axis(Axis(1))?.lazy().max()?.sqrt();
    println!("every true centre has a computed one within {worst:.3}");
    ensure!(worst < 0.2, "that is more than the noise explains");

    // A query takes the label that most of its neighbours have. The nearest are the greatest once distances are negated.
    let (negated, neighbours) =
        (-squared_distances(queries, &points)?.lazy()).top_k_axis(Axis(1), NEIGHBOURS)?;
    let votes = labels.view().insert_axis(Axis(0))?.take_along_axis(Axis(1), &neighbours)?;
    let candidates = DeviceArray::<usize, Ix1>::zeros(CLUSTERS, &device)?;
    let tally =
        votes.lazy().insert_axis(Axis(2)).eq(candidates.lazy().indices(Axis(0))).count_axis(Axis(1))?;
    let expected = misses.lazy().argmin_axis(Axis(1))?.index_select(Axis(0), &truth.slice(s![..QUERIES])?)?;
    let median = (-negated.column(0)?.lazy()).sqrt().quantile_axis(Axis(0), 0.5)?.get(())?;
    println!("{QUERIES} queries have their nearest neighbour at a median distance of {median:.2}");
    ensure!(tally.lazy().argmax_axis(Axis(1))? == expected, "a query was put in the wrong cluster");
    Ok(())
}
