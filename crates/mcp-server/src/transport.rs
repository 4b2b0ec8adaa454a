//! MCP's messages, one a line. Unlike rmcp's own transport, it answers every bad line, and says when the client has left.

use std::io;

use muster_runner::lines::{Lines, TooLong};
use rmcp::RoleServer;
use rmcp::model::{ClientJsonRpcMessage, ErrorData, JsonRpcMessage, RequestId, ServerJsonRpcMessage};
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::io::AsyncRead;
use tokio::sync::mpsc;
use tokio_util::sync::CancellationToken;

pub struct Transport<R> {
    pub lines: Lines<R>,
    pub outbox: mpsc::Sender<String>,
    /// Cancelled when the client has left.
    pub closed: CancellationToken,
    /// Until the server has asked something, a response is dropped. rmcp would end the session for one that came first.
    pub has_asked: bool,
}

impl<R: AsyncRead + Unpin + Send> rmcp::transport::Transport<RoleServer> for Transport<R> {
    type Error = io::Error;

    fn send(&mut self, message: ServerJsonRpcMessage) -> impl Future<Output = io::Result<()>> + Send + 'static {
        self.has_asked |= matches!(message, JsonRpcMessage::Request(_));
        let outbox = self.outbox.clone();
        async move { outbox.send(serde_json::to_string(&message)?).await.map_err(|_| io::ErrorKind::BrokenPipe.into()) }
    }

    /// Cancel-safe, as rmcp needs.
    async fn receive(&mut self) -> Option<ClientJsonRpcMessage> {
        // With room for an answer taken first, a client that does not read is not read from either.
        while let Ok(room) = self.outbox.reserve().await
            && let Ok(Some(line)) = self.lines.next().await
        {
            match read(line) {
                Ok(Some(JsonRpcMessage::Response(_) | JsonRpcMessage::Error(_))) if !self.has_asked => {}
                Ok(Some(message)) => return Some(message),
                Ok(None) => {}
                Err((id, error)) => room.send(json!({"jsonrpc": "2.0", "id": id, "error": error}).to_string()),
            }
        }
        self.closed.cancel();
        None
    }

    async fn close(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// `None` for a notification or a response that cannot be read, since neither may be answered.
#[allow(clippy::result_large_err, reason = "a message is larger still")]
fn read(line: Result<Vec<u8>, TooLong>) -> Result<Option<ClientJsonRpcMessage>, (Option<RequestId>, ErrorData)> {
    let invalid = |id, message: &str| (id, ErrorData::invalid_request(message.to_owned(), None));
    let line = line.map_err(|too_long| invalid(None, &format!("{too_long}; put long text in files")))?;
    let not_json = |error| (None, ErrorData::parse_error(format!("the line is not JSON: {error}"), None));
    let value: Value = serde_json::from_slice(&line).map_err(not_json)?;
    let (id, method) = (value.get("id"), value.get("method"));
    let is_response = method.is_none() && ["result", "error"].iter().any(|key| value.get(key).is_some());
    if is_response || id.is_none() && method.is_some_and(Value::is_string) {
        return Ok(ClientJsonRpcMessage::deserialize(&value).ok());
    }
    let id = id.and_then(|id| RequestId::deserialize(id).ok());
    if id.is_none() || value["jsonrpc"] != "2.0" || !method.is_some_and(Value::is_string) {
        return Err(invalid(id, r#"a line must be one object, with `"jsonrpc": "2.0"`, an `id` and a `method`"#));
    }
    match ClientJsonRpcMessage::deserialize(&value) {
        Ok(request @ JsonRpcMessage::Request(_)) => Ok(Some(request)),
        _ => Err((id, ErrorData::invalid_params("`params` does not fit the method", None))),
    }
}
