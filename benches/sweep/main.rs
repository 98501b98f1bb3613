//! Times every call that NumPy or SciPy has, beside them, and prints the worst cases first. With
//! `NDARRAY_ACCEL_DEVICE=cuda` the peer is PyTorch on that GPU.
//!
//! `cargo bench --bench sweep -- "eigh f32" tanh` runs the cases whose names have all the words of either filter.
//! `RAYON_NUM_THREADS` sets the threads of both sides.

mod calls;
#[path = "../marks/python.rs"]
#[expect(dead_code, reason = "the other benchmark uses the rest")]
mod python;

use std::time::Instant;

use anyhow::Result;
use calls::{Call, Family};
use clap::Parser;
use ndarray_accel::Device;
use python::{SPINNING, Script};

/// A sample repeats its call for about this many seconds.
const SAMPLE_SECONDS: f64 = 0.0005;
/// A case is quick if both sides together take less than this many seconds.
const QUICK_SECONDS: f64 = 0.03;

#[derive(Parser)]
struct Options {
    filters: Vec<String>,
    /// Leaves out the operands that have more elements than this.
    #[arg(long, default_value_t = usize::MAX)]
    most_elements: usize,
    /// Shapes such as 200000x512, to take the place of the usual ones.
    #[arg(long)]
    shape: Vec<String>,
    /// Makes PyTorch the peer on the CPU too.
    #[arg(long)]
    pytorch: bool,
    /// How often the quick cases are timed. Each side keeps its least time, since a shared machine is slow for seconds on end.
    #[arg(long, default_value_t = 3)]
    rounds: usize,
    /// Passed by `cargo bench`.
    #[arg(long, hide = true)]
    bench: bool,
}

impl Options {
    fn wants(&self, case: &str) -> bool {
        let matches = |filter: &String| filter.split(' ').all(|word| case.split(' ').any(|own| own == word));
        self.filters.is_empty() || self.filters.iter().any(matches)
    }
}

struct Row {
    case: String,
    /// Our seconds on row-major operands, and on column-major ones.
    layouts: [f64; 2],
    theirs: f64,
}

impl Row {
    fn ours(&self) -> f64 {
        self.layouts[0].max(self.layouts[1])
    }

    fn ratio(&self) -> f64 {
        self.theirs / self.ours()
    }
}

/// The seconds of a call, as peers.py finds them. Other programs can only slow a sample, so the least one counts.
fn seconds(device: &Device, work: &dyn Fn() -> ndarray_accel::Result<()>) -> Result<f64> {
    let repeat = |count: f64| {
        device.synchronize()?;
        let started = Instant::now();
        (0..count as usize).try_for_each(|_| work())?;
        device.synchronize()?;
        anyhow::Ok(started.elapsed().as_secs_f64() / count)
    };
    let first = repeat(1.0)?;
    let once = if first > 0.3 && !device.is_gpu() { first } else { repeat(1.0)? };
    if once > 0.1 {
        return Ok(once);
    }
    (0..if once < 0.003 { 5 } else { 2 })
        .try_fold(f64::INFINITY, |least, _| Ok(least.min(repeat((SAMPLE_SECONDS / once).ceil())?)))
}

/// The wanted calls of one family at one shape.
struct Group<'a> {
    family: &'a Family,
    shape: &'a [usize],
    rows: Vec<(&'static str, Row)>,
}

impl<'a> Group<'a> {
    fn new(options: &Options, family: &'a Family, shape: &'a [usize]) -> Self {
        let size = Vec::from_iter(shape.iter().map(usize::to_string)).join("x");
        let row = |&call| {
            let case = format!("{} {call} {} {size}", family.name, family.element);
            options
                .wants(&case)
                .then_some((call, Row { case, layouts: [f64::INFINITY; 2], theirs: f64::INFINITY }))
        };
        Self { family, shape, rows: family.calls.iter().filter_map(row).collect() }
    }

    /// Times the calls that are new or quick. The peer gets its faster layout, and we get our slower.
    fn measure(&mut self, peer: &mut Script, device: &Device) -> Result<()> {
        let is_due = |row: &Row| !(QUICK_SECONDS..f64::INFINITY).contains(&(row.theirs + row.ours()));
        let mut due = Vec::from_iter(self.rows.iter_mut().filter(|(_, row)| is_due(row)));
        for (_, row) in &mut due {
            // The time is infinite if the peer has no such call.
            let [theirs] = peer.ask(&row.case);
            anyhow::ensure!(!theirs.is_nan(), "the peer has failed on {}", row.case);
            row.theirs = row.theirs.min(theirs);
        }
        due.retain(|(_, row)| row.theirs.is_finite());
        if rayon::current_num_threads() > 1 && !device.is_gpu() && !due.is_empty() {
            std::thread::sleep(SPINNING);
        }
        for layout in 0..if due.is_empty() { 0 } else { 2 } {
            (self.family.with_calls)(self.shape, layout == 1, device, &mut |name: &str, call: Call| {
                for (_, row) in due.iter_mut().filter(|(own, _)| *own == name) {
                    row.layouts[layout] = row.layouts[layout].min(seconds(device, call)?);
                }
                Ok(())
            })?;
        }
        self.rows.retain(|(_, row)| row.theirs.is_finite());
        Ok(())
    }
}

fn main() -> Result<()> {
    let (options, device, threads) = (Options::parse(), Device::current()?, rayon::current_num_threads());
    let peer = if device.is_gpu() {
        "cuda"
    } else if options.pytorch {
        "cpu"
    } else {
        "numpy"
    };
    let mut peer = Script::start(include_str!("peers.py"), &format!("{peer} {threads}"))?;
    let (families, mut groups) = (calls::families(), Vec::new());
    let lengths = |shape: &String| shape.split('x').map(str::parse).collect::<Result<Vec<usize>, _>>();
    let given = options.shape.iter().map(lengths).collect::<Result<Vec<_>, _>>()?;
    for family in &families {
        let usual = family.shapes.iter().copied().filter(|_| given.is_empty());
        let shapes = usual
            .chain(given.iter().map(Vec::as_slice).filter(|shape| shape.len() == family.shapes[0].len()));
        let shapes = shapes.filter(|shape| shape.iter().product::<usize>() <= options.most_elements);
        groups.extend(shapes.map(|shape| Group::new(&options, family, shape)));
    }
    for _ in 0..options.rounds {
        groups.iter_mut().try_for_each(|group| group.measure(&mut peer, &device))?;
    }
    let mut rows = Vec::from_iter(groups.into_iter().flat_map(|group| group.rows).map(|(_, row)| row));
    anyhow::ensure!(!rows.is_empty(), "no case has been timed");
    rows.sort_by(|a, b| a.ratio().total_cmp(&b.ratio()));
    println!("{:<48} {:>12} {:>12} {:>7}", "case", "ours, µs", "peer, µs", "ratio");
    for row in &rows {
        println!(
            "{:<48} {:>12.2} {:>12.2} {:>7.2}",
            row.case,
            row.ours() * 1e6,
            row.theirs * 1e6,
            row.ratio()
        );
    }
    let below = |least: f64| rows.partition_point(|row| row.ratio() < least);
    println!(
        "{} cases on {}: the median ratio is {:.2} and the worst {:.2}; {} are below 0.8, and {} below 0.5",
        rows.len(),
        device.gpu_name().map_or_else(|| format!("{threads} CPU threads"), String::from),
        rows[rows.len() / 2].ratio(),
        rows[0].ratio(),
        below(0.8),
        below(0.5)
    );
    Ok(())
}
