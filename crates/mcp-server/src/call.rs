//! One call of the tool: it waits for as long as its client allows, and puts approvals to the person meanwhile.

use std::convert::Infallible;
use std::time::Duration;

use muster_core::admit::Caller;
use muster_tool::{Conversation, Delivery, Interruption, Pending, Updates};
use rmcp::RoleServer;
use rmcp::model::{
    CallToolRequestParams, CallToolResponse, CallToolResult, ContentBlock, ElicitResult, ErrorData, InputRequest,
    InputRequiredResult, InputResponses, ProgressNotificationParam,
};
use rmcp::service::RequestContext;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use tokio::sync::broadcast::Receiver;
use tokio::time::{Instant, sleep, sleep_until};
use tokio_util::sync::CancellationToken;

use crate::approval::{Approval, Approvals};
use crate::client::Client;

const PROGRESS_EVERY: Duration = Duration::from_secs(1);
/// Progress is sent this often even with nothing new, since it resets some clients' clocks.
const LONGEST_SILENCE: Duration = Duration::from_secs(10);
/// The key of the one question in an `input_required` result.
const QUESTION: &str = "approval";

pub struct Call<'a> {
    pub conversation: &'a Conversation,
    pub approvals: &'a Approvals,
    pub ending: Ending,
    pub time_up: Instant,
    pub client: Option<Client>,
    pub context: RequestContext<RoleServer>,
}

/// Whether the client has cancelled a call, or has left.
#[derive(Clone, Default)]
pub struct Ending {
    cancelled: CancellationToken,
    left: CancellationToken,
}

impl Ending {
    /// Notes which comes first, as it happens: some seconds after the client has left, rmcp cancels every call.
    pub fn watch(call: CancellationToken, connection: CancellationToken) -> Self {
        let ending = Self::default();
        let Self { cancelled, left } = ending.clone();
        tokio::spawn(async move {
            tokio::select! {
                biased;
                () = call.cancelled() => cancelled.cancel(),
                () = connection.cancelled() => left.cancel(),
            }
        });
        ending
    }
}

/// What a client of the current revision hands back with the person's answer, so that the call goes on where it was.
#[derive(Serialize, Deserialize)]
struct Suspended {
    pending: Pending,
    approval: Approval,
}

/// Text alone, since Codex can drop it beside structured content.
pub fn answer(text: String, is_error: bool) -> CallToolResponse {
    let content = vec![ContentBlock::text(text)];
    if is_error { CallToolResult::error(content) } else { CallToolResult::success(content) }.into()
}

impl Call<'_> {
    pub async fn carry_out(
        self,
        caller: &Caller,
        request: CallToolRequestParams,
    ) -> Result<CallToolResponse, ErrorData> {
        let unanswered = self.approvals.unanswered();
        let pending = if request.request_state.is_some() || request.input_responses.is_some() {
            let (Suspended { pending, approval }, response) = retried(request.request_state, request.input_responses)?;
            self.approvals.pass_on(&approval, response, self.client).await;
            pending
        } else {
            let arguments = Value::Object(request.arguments.unwrap_or_default()).to_string();
            let begun = self.conversation.begin(caller, &arguments, Updates::OnRequest).await;
            let Some(pending) = begun.pending else { return Ok(answer(begun.delivery.text, begun.delivery.is_error)) };
            pending
        };
        tokio::select! {
            response = self.wait(&pending, unanswered) => Ok(response),
            never = self.send_progress(&pending) => match never {},
        }
    }

    async fn wait(&self, pending: &Pending, mut unanswered: Receiver<String>) -> CallToolResponse {
        loop {
            let delivery = self.conversation.finish_unless(pending, self.interruption(pending, &mut unanswered)).await;
            let Some((approval, form)) = self.to_ask(&delivery) else {
                return answer(delivery.text, delivery.is_error);
            };
            if self.context.protocol_version().is_some_and(|version| !version.has_initialize()) {
                let state = serde_json::to_string(&Suspended { pending: pending.clone(), approval }).ok();
                let questions = [(QUESTION.to_owned(), InputRequest::Elicitation(form))];
                return InputRequiredResult::new(Some(questions.into()), state).into();
            }
            self.approvals.open_dialog(approval, form, self.context.peer.clone(), self.client);
        }
    }

    fn to_ask(&self, delivery: &Delivery) -> Option<(Approval, rmcp::model::ElicitRequest)> {
        let elicitation = self.context.client_capabilities()?.elicitation?;
        // A client that names neither mode has forms.
        let has_forms = elicitation.form.is_some() || elicitation.url.is_none();
        delivery
            .runs
            .iter()
            .filter(|_| has_forms && !self.context.ct.is_cancelled())
            .find_map(|run| self.approvals.take_new(run))
    }

    async fn interruption(&self, pending: &Pending, unanswered: &mut Receiver<String>) -> Interruption {
        let own_is_unanswered =
            async { while unanswered.recv().await.is_ok_and(|run| !pending.run_ids.contains(&run)) {} };
        tokio::select! {
            biased;
            () = self.ending.cancelled.cancelled() => Interruption::Abort,
            () = self.ending.left.cancelled() => Interruption::Return,
            () = sleep_until(self.time_up) => Interruption::Return,
            () = own_is_unanswered => Interruption::Return,
        }
    }

    async fn send_progress(&self, pending: &Pending) -> Infallible {
        let Some(token) = self.context.meta.get_progress_token() else { return std::future::pending().await };
        let (mut count, mut last, mut due) = (0.0, String::new(), Instant::now());
        loop {
            let line = self.conversation.glance(pending);
            if line != last || Instant::now() >= due {
                (count, last, due) = (count + 1.0, line, Instant::now() + LONGEST_SILENCE);
                let message =
                    if last.is_empty() { format!("Run {}", pending.run_ids.join(", ")) } else { last.clone() };
                let progress = ProgressNotificationParam::new(token.clone(), count).with_message(message);
                let _ = self.context.peer.notify_progress(progress).await;
            }
            sleep(PROGRESS_EVERY).await;
        }
    }
}

/// A retry repeats the call's arguments, which must not start a second run.
fn retried(
    state: Option<String>,
    responses: Option<InputResponses>,
) -> Result<(Suspended, Option<ElicitResult>), ErrorData> {
    let suspended = state.and_then(|state| serde_json::from_str(&state).ok());
    let damaged = || ErrorData::invalid_params("`requestState` is not as this server gave it", None);
    let response = responses.and_then(|mut responses| serde_json::from_value(responses.remove(QUESTION)?).ok());
    Ok((suspended.ok_or_else(damaged)?, response))
}
