//! Two processes can have one conversation open, as two pis on one session file do. They take turns to tell and bill.
//!
//! Each leaves the account that it has changed in the run's folder, and catches up with the other's before it tells
//! anything. Only the note of a process that was running at the same time counts: what an earlier one heard is among the
//! stored accounts, unless it died before it could pass that on.

use std::time::{Duration, SystemTime};

use muster_runner::{AccountFile, blocking};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Conversation;
use super::account::Account;
use super::delivery::Delivery;

/// A suspended process or a stalled disk must not keep news from this one.
const TURN_LIMIT: Duration = Duration::from_secs(2);

/// The process that stores a conversation's accounts.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Client {
    /// The same for every process that has the conversation open.
    conversation_id: String,
    /// When the process started, in microseconds since 1970. It tells the processes apart.
    started_at: u64,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Note {
    by: Client,
    written_at: u64,
    account: Account,
}

impl Note {
    fn is_news_to(&self, client: &Client) -> bool {
        self.by.conversation_id == client.conversation_id && self.by != *client && self.written_at >= client.started_at
    }
}

/// While it lasts, no other process tells or bills these runs.
#[derive(Default)]
pub(super) struct Turn {
    client: Option<Client>,
    files: Vec<(String, AccountFile)>,
}

impl Conversation {
    /// Waits for the turn at these runs, and brings their accounts up to date.
    pub(super) async fn take_turn(&self, ids: &[String]) -> Turn {
        let Some(client) = self.client.get() else { return Turn::default() };
        let mut own = self.runs().own().all;
        own.retain(|id| ids.contains(id));
        // In one order, so that two processes never wait for each other.
        own.sort();
        let mut turn = Turn { client: Some(client.clone()), files: Vec::new() };
        let lock_all = async {
            for id in own {
                let Some((file, note)) = self.lock(&id).await else { continue };
                let note = note.filter(|note| note.is_news_to(client));
                if let Some((account, note)) = self.runs().entry(&id).account.as_mut().zip(note) {
                    account.catch_up(&note.account);
                }
                turn.files.push((id, file));
            }
        };
        let _ = tokio::time::timeout(TURN_LIMIT, lock_all).await;
        turn
    }

    /// `None` if the run's folder is gone or cannot be written. To be told twice is better than not at all.
    async fn lock(&self, id: &str) -> Option<(AccountFile, Option<Note>)> {
        let dir = self.engine.find(id).await.ok()?.dir().clone();
        blocking(move || {
            let file = AccountFile::lock(&dir).ok()?;
            let note = file.read().ok().and_then(|text| serde_json::from_str(&text).ok());
            Some((file, note))
        })
        .await
    }
}

impl Turn {
    /// Leaves the accounts that the delivery has changed for the other processes.
    pub fn end(self, delivery: &Delivery) {
        let Some(client) = self.client else { return };
        let accounts = delivery.accounts.clone();
        tokio::task::spawn_blocking(move || {
            let written_at = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_micros() as u64;
            for account in accounts {
                let Some((_, file)) = self.files.iter().find(|(id, _)| *id == account.run_id) else { continue };
                let note = serde_json::to_string(&Note { by: client.clone(), written_at, account });
                let _ = file.write(&note.unwrap_or_default());
            }
        });
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_note_counts_only_for_another_process_that_had_the_conversation_open() {
        let client = |id: &str, started_at| Client { conversation_id: id.into(), started_at };
        let note = Note { by: client("s", 1), written_at: 5, account: Account::new("a".into(), Default::default()) };
        let readers = [client("s", 2), client("s", 1), client("s", 6), client("fork", 2)];
        assert_eq!(readers.map(|reader| note.is_news_to(&reader)), [true, false, false, false]);
    }
}
