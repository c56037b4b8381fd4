use jiff::{SignedDuration, Timestamp};
use proptest::prelude::*;

use super::judge::*;
use super::timeline::*;
use crate::cli::history::NodeEvent;
use crate::fixtures::seeded;
use crate::model::StandIn;

fn at(second: i64) -> Timestamp {
    Timestamp::from_second(second).unwrap()
}

fn expected() -> Expectations {
    Expectations {
        node: "stand-in".into(),
        function: "reaper".into(),
        region: "us-east-1".into(),
        event_rule: Some("on-termination".into()),
        is_to_be_adopted: false,
        grace: SignedDuration::from_mins(2),
        timeout: SignedDuration::from_mins(12),
        deadline: at(720),
        tail_log: "tail".into(),
    }
}

#[derive(Clone, Debug)]
enum Happening {
    Terminated,
    NotReady,
    Gone,
    Tainted,
    Logged(Log),
    /// An Event's reason, its trigger and its function.
    Told(&'static str, Option<&'static str>, Option<&'static str>),
}
use Happening::*;

fn by(trigger: &'static str, reason: &'static str) -> Happening {
    Told(reason, Some(trigger), Some("reaper"))
}

/// Looks each second, as the command does. Gives the last move, its time, and the timeline.
fn play(expected: Expectations, script: &[(i64, Happening)]) -> (Move, i64, Timeline) {
    let (mut judge, mut timeline) = (DrillJudge::new(expected), Timeline::new(at(0)));
    timeline.note(DrillStep::Registered, at(0), None, "");
    let mut observed =
        Observation { node: Some(StandIn { is_ready: true, ..StandIn::default() }), ..Observation::default() };
    for second in 0..800 {
        for (_, happening) in script.iter().filter(|(time, _)| *time == second) {
            match happening.clone() {
                Terminated => observed.is_terminated = true,
                NotReady => observed.node.iter_mut().for_each(|node| node.is_ready = false),
                Tainted => observed.node.iter_mut().for_each(|node| node.was_released_by_hand = true),
                Gone => observed.node = None,
                Logged(log) => observed.log = log,
                Told(reason, trigger, function) => observed.events.push(NodeEvent {
                    reason: reason.into(),
                    trigger: trigger.map(Into::into),
                    function: function.map(Into::into),
                    region: Some("us-east-1".into()),
                }),
            }
        }
        match judge.next(&mut timeline, &observed, at(second)) {
            Move::Terminate => timeline.note(DrillStep::ShuttingDown, at(second), None, ""),
            Move::SeekEvent if observed.log == Log::NotSought => observed.log = Log::Unread,
            last @ (Move::Pass(_) | Move::Fail(_)) => return (last, second, timeline),
            _ => {}
        }
    }
    panic!("no verdict")
}

/// The instance ends at 70 s, and the Node goes at `second`.
fn deleted(second: i64, event: Happening, more: &[(i64, Happening)]) -> Vec<(i64, Happening)> {
    [&[(70, Terminated), (110, NotReady), (second, Gone), (second + 1, event)], more].concat()
}

fn outcome(expected: Expectations, script: &[(i64, Happening)]) -> String {
    match play(expected, script) {
        (Move::Fail(fault), second, _) => format!("{} fails at {second}", fault.step),
        (last, second, _) => format!("{} at {second}", if last == Move::Pass(None) { "passes" } else { "warns" }),
    }
}

#[test]
fn the_instance_is_terminated_once_a_warm_function_must_know_its_node() {
    let terminated =
        |expected, script: &[_]| play(expected, script).2.entry(DrillStep::ShuttingDown).map(|entry| entry.seconds);
    let adopting = || Expectations { is_to_be_adopted: true, ..expected() };
    assert_eq!(terminated(expected(), &[]), Some(61));
    assert_eq!(terminated(adopting(), &[(40, by("sweep", "NodeAdopted"))]), Some(101));
    assert_eq!(terminated(adopting(), &[]), None);
}

#[test]
fn a_sweep_that_wins_fails_the_drill_only_if_the_event_cannot_have_come() {
    let swept = |second, more: &[_]| deleted(second, by("sweep", "NodeDeleted"), more);
    for (script, ending) in [
        (swept(230, &[(72, by("event", "EventArrived"))]), "passes at 231"),
        (swept(230, &[(111, by("queue", "NodeReleased"))]), "passes at 231"),
        (swept(112, &[(114, Logged(Log::Silent)), (125, Logged(Log::Arrived))]), "passes at 125"),
        (swept(112, &[]), "warns at 131"),
        (swept(112, &[(114, Logged(Log::Silent))]), "event-arrived fails at 131"),
        (swept(230, &[]), "event-arrived fails at 232"),
        (swept(230, &[(232, Logged(Log::Silent))]), "event-arrived fails at 232"),
        (swept(230, &[(232, Logged(Log::Arrived))]), "passes at 232"),
    ] {
        assert_eq!(outcome(expected(), &script), ending, "{script:?}");
    }
    assert_eq!(outcome(Expectations { event_rule: None, ..expected() }, &swept(230, &[])), "passes at 231");
}

#[test]
fn each_failure_names_the_step_that_did_not_happen() {
    let unreleased = [(70, Terminated), (110, NotReady)];
    for (script, ending) in [
        (vec![], "terminated fails at 720"),
        (vec![(70, Terminated)], "not-ready fails at 720"),
        (unreleased.to_vec(), "deleted fails at 720"),
        (vec![(20, by("sweep", "NodeReleased"))], "terminated fails at 20"),
        (vec![(70, Terminated), (75, Gone)], "deleted fails at 90"),
        (deleted(230, Told("NodeDeleted", Some("operator"), None), &[]), "deleted fails at 231"),
        (deleted(230, Told("NodeDeleted", Some("event"), Some("other")), &[]), "deleted fails at 231"),
        (deleted(230, Told("NodeDeleted", None, None), &[]), "deleted fails at 231"),
        (deleted(230, by("event", "NodeDeleted"), &[(115, Tainted)]), "released fails at 115"),
    ] {
        assert_eq!(outcome(expected(), &script), ending, "{script:?}");
    }
    assert_eq!(outcome(Expectations { is_to_be_adopted: true, ..expected() }, &[]), "adopted fails at 720");
    let elsewhere = Expectations { region: "eu-west-1".into(), ..expected() };
    assert_eq!(outcome(elsewhere, &deleted(230, by("event", "NodeDeleted"), &[])), "deleted fails at 231");
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn whatever_happens_it_ends_and_passes_only_on_the_functions_own_delete(
        script in prop::collection::vec((0..760_i64, prop::sample::select(vec![
            Terminated, NotReady, Gone, Gone, Tainted, Logged(Log::Silent), Logged(Log::Arrived),
            by("event", "NodeDeleted"), by("sweep", "NodeDeleted"), by("event", "NodeReleased"), by("event", "EventArrived"),
            Told("NodeDeleted", Some("operator"), None), Told("NodeDeleted", None, None),
        ])), 0..8),
    ) {
        let (last, second, _) = play(expected(), &script);
        let has_happened = |is_it: fn(&Happening) -> bool| script.iter().any(|(time, it)| *time <= second && is_it(it));
        prop_assert!(second <= 736);
        if matches!(last, Move::Pass(_)) {
            prop_assert!(has_happened(|it| matches!(it, Gone)));
            prop_assert!(has_happened(|it| matches!(it, Told("NodeDeleted", _, Some("reaper")))));
        }
    }
}
