//! Judging a drill. This is pure: what was seen and the time go in, the next move comes out. `cli/drill/` does the calls.

mod judge;
#[cfg(test)]
mod tests;
mod timeline;

pub use judge::{DrillJudge, Expectations, Log, Move, NodeEvent, Observation};
pub use timeline::{DrillStep, Entry, Fault, Timeline};
