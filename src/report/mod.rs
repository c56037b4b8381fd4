//! All that we say about a run: the report, explanations, who needs a person, Events and the notification.

mod aim;
mod attention;
mod case;
mod detail;
mod explain;
mod fields;
mod follow_up;
mod notice;
mod notification;
mod way_out;

pub use aim::Aim;
pub use attention::{is_overdue, is_stranded};
pub use case::{Case, Outcome};
pub use detail::consequences;
#[cfg(test)]
pub use explain::explain;
pub use explain::outlook;
pub use fields::{NodeReport, Report};
pub use follow_up::{follow_ups, left_by};
pub use notice::{Notice, log};
pub use notification::Notification;
pub use way_out::{WayOut, describe, way_out};
