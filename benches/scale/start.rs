//! The cold start, and the size of the package.

use std::path::Path;
use std::process::Command;

use crate::bench::*;
use crate::support::*;

pub fn cold_start_and_package(binary: &Path) {
    let bench = Bench::start(binary);
    bench.fill(10, 0, Size::Bare, |node| node);
    let milliseconds = |_| {
        let mut function = bench.function(&[]);
        let first_poll = function.time_to_first_poll();
        let first_sweep = function.sweep();
        first_sweep.ok();
        [first_poll, first_sweep.elapsed].map(|time| time.as_secs_f64() * 1000.0)
    };
    let starts: Vec<_> = (0..21).map(milliseconds).collect();
    at_most("ms from exec to the first poll", median(starts.iter().map(|start| start[0])), 10.0);
    show("ms for the first sweep of 10 Nodes, clients included", median(starts.iter().map(|start| start[1])));

    let zip = bench.plane.scratch.path("bootstrap.zip");
    output_of(Command::new("python3").args(["-m", "zipfile", "-c"]).args([&zip, binary]));
    at_most("MB zipped", zip.metadata().unwrap().len() as f64 / 1e6, 5.0);
}
