//! Why a deployed function changes nothing.

/// It completes "the function is ...".
#[derive(Clone, Copy, Debug, PartialEq, strum::Display)]
pub enum Halt {
    #[strum(to_string = "paused")]
    Paused,
    #[strum(to_string = "under the kill switch")]
    KillSwitch,
    #[strum(to_string = "in a dry run")]
    DryRun,
}
