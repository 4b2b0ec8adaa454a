//! Puts a run's approvals to the person, as MCP's elicitation. The model is never asked.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex, PoisonError};

use muster_core::control::Control;
use muster_core::text::printable;
use muster_core::view::Document;
use muster_runner::{Engine, Error};
use muster_tool::Conversation;
use rmcp::model::{ClientResult, ElicitRequest, ElicitResult, ElicitationAction, ServerRequest};
use rmcp::service::PeerRequestOptions;
use rmcp::{Peer, RoleServer};
use serde::{Deserialize, Serialize};
use serde_json::json;
use tokio::sync::broadcast;

use crate::client::Client;

const ASKED_KEPT: usize = 1024;
const UNANSWERED_QUEUED: usize = 64;
const FIELD: &str = "approve";

/// One time that a step asks. An answer is for this alone, and not for a later question of the same step.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Approval {
    run: String,
    step: String,
    question: String,
}

#[derive(Clone)]
pub struct Approvals {
    engine: Engine,
    conversation: Arc<Conversation>,
    /// The latest that have been put to the person. None is put twice.
    asked: Arc<Mutex<VecDeque<Approval>>>,
    /// The run of each dialog that closes with no decision.
    unanswered: broadcast::Sender<String>,
}

/// The open approvals of a run, each with its text.
fn open_in(run: &Document) -> impl Iterator<Item = (Approval, &str)> {
    run.steps.iter().filter_map(|step| {
        let question = step.question.as_ref().filter(|question| question.approval)?;
        let (run, step, id) = (run.run_id.to_string(), step.id.to_string(), question.id.to_string());
        Some((Approval { run, step, question: id }, &*question.text))
    })
}

impl Approval {
    fn is_open_in(&self, run: &Document) -> bool {
        open_in(run).any(|(open, _)| open == *self)
    }
}

impl Approvals {
    pub fn new(engine: Engine, conversation: Arc<Conversation>) -> Self {
        Self { engine, conversation, asked: Arc::default(), unanswered: broadcast::Sender::new(UNANSWERED_QUEUED) }
    }

    /// Hears of every dialog that closes with no decision from now on. A call that waits must then tell its model.
    pub fn unanswered(&self) -> broadcast::Receiver<String> {
        self.unanswered.subscribe()
    }

    /// An approval that the person has not been asked for, and its form. It then counts as asked.
    pub fn take_new(&self, run: &Document) -> Option<(Approval, ElicitRequest)> {
        let mut asked = self.asked.lock().unwrap_or_else(PoisonError::into_inner);
        let (approval, text) = open_in(run).find(|(approval, _)| !asked.contains(approval))?;
        asked.push_front(approval.clone());
        asked.truncate(ASKED_KEPT);
        // Claude Code shows only the first lines.
        let message = format!("Approve? `muster status {}` shows all of this:\n{}", run.run_id, printable(text));
        // A client may accept a form with no required field by itself, and a bare Enter takes the default.
        let field = json!({"type": "boolean", "title": "Approve", "default": false, "description": "Yes goes on, and no stops the run"});
        let form = json!({
            "mode": "form",
            "message": message,
            "requestedSchema": {"type": "object", "properties": {FIELD: field}, "required": [FIELD]},
        });
        Some((approval, ElicitRequest::new(serde_json::from_value(form).ok()?)))
    }

    /// Asks a client of the older handshake. The dialog outlives the call, since a person may need longer than that.
    pub fn open_dialog(&self, approval: Approval, form: ElicitRequest, peer: Peer<RoleServer>, client: Option<Client>) {
        let this = self.clone();
        tokio::spawn(async move {
            let request = ServerRequest::ElicitRequest(form);
            let Ok(mut dialog) = peer.send_cancellable_request(request, PeerRequestOptions::no_options()).await else {
                return this.pass_on(&approval, None, client).await;
            };
            let response = tokio::select! {
                response = &mut dialog.rx => match response {
                    Ok(Ok(ClientResult::ElicitResult(response))) => Some(response),
                    _ => None,
                },
                () = this.until_closed(&approval) => {
                    return drop(dialog.cancel(Some("it needs no answer any more".into())).await);
                }
            };
            this.pass_on(&approval, response, client).await;
        });
    }

    /// Gives the run the person's decision. One that the run cannot take counts as none.
    pub async fn pass_on(&self, approval: &Approval, response: Option<ElicitResult>, client: Option<Client>) {
        let decision = response.and_then(|ElicitResult { action, content, .. }| match action {
            ElicitationAction::Accept => content?[FIELD].as_bool(),
            ElicitationAction::Decline if !client.is_some_and(Client::declines_by_itself) => Some(false),
            _ => None,
        });
        match decision {
            Some(is_yes) if self.reply(approval, if is_yes { "yes" } else { "no" }).await.is_ok() => {}
            _ => drop(self.unanswered.send(approval.run.clone())),
        }
    }

    async fn reply(&self, approval: &Approval, text: &str) -> Result<(), Error> {
        let run = self.engine.find(&approval.run).await?;
        if approval.is_open_in(&run.document().await?) {
            run.control(Control::Reply { step: Some(approval.step.clone()), text: text.into() }).await?;
        }
        Ok(())
    }

    async fn is_open(&self, approval: &Approval) -> Result<bool, Error> {
        Ok(approval.is_open_in(&self.engine.find(&approval.run).await?.document().await?))
    }

    /// Returns once it has been answered elsewhere, or its run has ended.
    async fn until_closed(&self, approval: &Approval) {
        let mut changes = self.conversation.changes();
        loop {
            let change = changes.next().await;
            let mut readings = change.runs.iter().filter(|view| view.run_id == approval.run).flat_map(|view| &view.run);
            // A reading may be from before the question was asked.
            if readings.any(|run| !approval.is_open_in(run)) && !self.is_open(approval).await.unwrap_or(false) {
                return;
            }
        }
    }
}
