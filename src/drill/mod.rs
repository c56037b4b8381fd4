//! Judging a drill. This is pure: what was seen and the time go in, the next move comes out. `cli/drill/` does the calls.

mod course;
#[cfg(test)]
mod tests;
mod timeline;

pub use course::{Course, Deed, Log, Move, Sight, Terms};
pub use timeline::{Entry, Fault, Step, Timeline};
