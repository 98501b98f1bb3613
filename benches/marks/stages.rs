//! The time of each stage of a call, from its spans.

use std::sync::mpsc::{Sender, channel};
use std::time::Instant;

use anyhow::Result;
use tracing::span::{Attributes, Id};
use tracing_subscriber::layer::{Context, Layer, SubscriberExt};
use tracing_subscriber::registry::Registry;

struct Stopwatch(Sender<String>);

impl Layer<Registry> for Stopwatch {
    fn on_new_span(&self, attributes: &Attributes, id: &Id, context: Context<Registry>) {
        let mut stage = None;
        attributes.record(&mut |field: &tracing::field::Field, value: &dyn std::fmt::Debug| {
            stage = stage.take().or((field.name() == "stage").then(|| format!("{value:?}")));
        });
        if let Some((stage, span)) = stage.zip(context.span(id)) {
            span.extensions_mut().insert((stage, Instant::now()));
        }
    }

    fn on_close(&self, id: Id, context: Context<Registry>) {
        if let Some((stage, started)) =
            context.span(&id).and_then(|span| span.extensions_mut().remove::<(String, Instant)>())
        {
            drop(self.0.send(format!(
                "{} {:.2}",
                stage.trim_matches('"'),
                1e3 * started.elapsed().as_secs_f64()
            )));
        }
    }
}

/// Runs `work` once, and prints a line if it has stages.
pub fn print(work: impl FnOnce() -> ndarray_accel::Result<()>) -> Result<()> {
    let (sender, times) = channel();
    tracing::subscriber::with_default(Registry::default().with(Stopwatch(sender)), work)?;
    let times = Vec::from_iter(times.try_iter());
    if !times.is_empty() {
        println!("    stages in ms: {}", times.join(", "));
    }
    Ok(())
}
