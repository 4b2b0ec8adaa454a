//! What the outcome of a verify command means.

use crate::acceptance::{CommandOutcome, StartError, VerifyRun, VerifyStatus};
use crate::run::child::context::StepContext;
use crate::run::prompts;

/// The record of the step's command at `index`, and why it fails the round if it does.
pub(super) fn judge(cx: &StepContext, index: usize, outcome: CommandOutcome) -> Option<(VerifyRun, Option<String>)> {
    let command = cx.spec.checks().verify.get(index)?;
    // An obstacle that was not there when the child began is the child's own doing.
    let start_error = match &outcome.start_error {
        Some(StartError::Obstacle(why)) if !cx.state().workplace.obstacles.contains(why) => None,
        Some(StartError::Obstacle(why) | StartError::Fault(why)) => Some(why.clone()),
        None => None,
    };
    let run = VerifyRun {
        id: command.id.clone().unwrap_or_else(|| format!("verify-{}", index + 1)),
        command: command.command.clone(),
        round: cx.work().rounds.len() as u64 + 1,
        status: match outcome {
            CommandOutcome { exit_code: Some(0), timed_out: false, .. } => VerifyStatus::Passed,
            _ if command.allow_failure => VerifyStatus::AllowedFailure,
            _ if start_error.is_some() => VerifyStatus::NotStarted,
            CommandOutcome { timed_out: true, .. } => VerifyStatus::TimedOut,
            _ => VerifyStatus::Failed,
        },
        exit_code: outcome.exit_code,
        stdout: outcome.stdout,
        stderr: outcome.stderr,
        duration_ms: outcome.duration_ms,
    };
    let failure = match run.status {
        VerifyStatus::Passed | VerifyStatus::AllowedFailure => None,
        VerifyStatus::NotStarted => start_error.map(|why| did_not_start(&run, &why)),
        VerifyStatus::Failed | VerifyStatus::TimedOut => Some(prompts::command_failed(&run)),
    };
    Some((run, failure))
}

/// For the user: the child is not asked to repair this.
fn did_not_start(run: &VerifyRun, why: &str) -> String {
    format!(
        "The check `{}` could not start: {why}. That is not the child's doing, and its work is unchecked. Provide what \
         is missing and resume the run, or correct the command.",
        run.command
    )
}
