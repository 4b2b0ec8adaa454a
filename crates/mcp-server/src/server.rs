//! The server's life, and the methods that it answers.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use muster_core::admit::Caller;
use muster_runner::lines::{LINES_QUEUED, Lines, write_lines};
use muster_runner::{Engine, blocking};
use muster_tool::{Conversation, Definition, Parent, agent_menu, users_limits};
use rmcp::model::{
    CallToolRequestParams, CallToolResponse, ErrorData, Implementation, ListToolsResult, PaginatedRequestParams,
    ServerCapabilities, ServerConfig, Tool,
};
use rmcp::service::RequestContext;
use rmcp::{RoleServer, ServerHandler, ServiceExt};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::sync::{Semaphore, mpsc};
use tokio_util::sync::CancellationToken;

use crate::approval::Approvals;
use crate::call::{Call, Ending, answer};
use crate::client::{Client, RESULT_LIMIT, patience};
use crate::transport::Transport;

/// For a client that shows its model a tool only once the model has searched for it.
const INSTRUCTIONS: &str = "The `subagent` tool runs child agents on the user's other models and providers: one, many \
    side by side, or a chain, with hard budgets, checks and worktrees. Runs go on even if this session ends.";
const IN_A_CHILD: &str = "Nothing was done. You are a subagent yourself, and cannot start others through this server, \
    since your run's limits would not hold for them. Do the work yourself.";
const MAX_OPEN_CALLS: usize = 256;
/// How long a client that has stopped reading can hold up the exit.
const DRAIN_LIMIT: Duration = Duration::from_secs(5);

/// What the user has chosen.
#[derive(Debug)]
pub struct Options {
    /// The folder, the trust and the ceiling of every plan.
    pub caller: Caller,
    /// The client's time limit for one call, if it is not the client's usual one.
    pub call_timeout: Option<Duration>,
}

struct Server {
    engine: Engine,
    options: Options,
    conversation: Arc<Conversation>,
    approvals: Approvals,
    open_calls: Semaphore,
    /// A child's MCP settings are the user's, so they may well name this server.
    serves_a_child: bool,
    closed: CancellationToken,
}

/// Serves until `input` ends, `output` fails or `interrupt` fires. Every run goes on.
pub async fn serve(
    engine: Engine,
    options: Options,
    input: impl AsyncRead + Unpin + Send + 'static,
    output: impl AsyncWrite + Unpin + Send + 'static,
    interrupt: impl Future<Output = ()>,
) -> io::Result<()> {
    let (closed, (outbox, outgoing)) = (CancellationToken::new(), mpsc::channel(LINES_QUEUED));
    let writer = tokio::spawn(write_lines(output, outgoing));
    let transport = Transport { lines: Lines::new(input), outbox, closed: closed.clone(), has_asked: false };
    let parent = Parent::other(RESULT_LIMIT, options.caller.limit_flags.cost_ceiling);
    let conversation = Arc::new(Conversation::new(engine.clone(), parent));
    let server = Server {
        approvals: Approvals::new(engine.clone(), Arc::clone(&conversation)),
        serves_a_child: engine.is_below_a_child(),
        open_calls: Semaphore::new(MAX_OPEN_CALLS),
        closed: closed.clone(),
        conversation,
        engine,
        options,
    };
    // A task of its own, which an interrupt leaves alone: rmcp would cancel the open calls, and so stop their runs.
    let serving = tokio::spawn(async move {
        match server.serve(transport).await {
            Ok(session) => session.waiting().await.map(drop).map_err(io::Error::other),
            Err(_) if closed.is_cancelled() => Ok(()),
            Err(error) => Err(io::Error::other(error)),
        }
    });
    tokio::select! {
        served = serving => {
            let _ = tokio::time::timeout(DRAIN_LIMIT, writer).await;
            served?
        }
        () = interrupt => Ok(()),
    }
}

impl ServerHandler for Server {
    fn get_info(&self) -> ServerConfig {
        let config = ServerConfig::new(ServerCapabilities::builder().enable_tools().build())
            .with_server_info(Implementation::new("muster", env!("CARGO_PKG_VERSION")));
        if self.serves_a_child { config } else { config.with_instructions(INSTRUCTIONS) }
    }

    async fn list_tools(
        &self,
        _: Option<PaginatedRequestParams>,
        _: RequestContext<RoleServer>,
    ) -> Result<ListToolsResult, ErrorData> {
        if self.serves_a_child {
            return Ok(ListToolsResult::default());
        }
        let Definition { name, description, unknown_agents, parameters, .. } = Definition::for_other_parent();
        let (engine, caller) = (self.engine.clone(), self.options.caller.clone());
        let agents = blocking(move || engine.agents(&caller)).await;
        let menu = agents.map_or_else(|_| unknown_agents.to_owned(), |agents| agent_menu(&agents));
        let limits = users_limits(&self.options.caller).map(|text| format!("\n{text}")).unwrap_or_default();
        let tool = Tool::new(name, format!("{description}{menu}{limits}"), rmcp::model::object(parameters));
        Ok(ListToolsResult::with_all_items(vec![tool]))
    }

    async fn call_tool(
        &self,
        request: CallToolRequestParams,
        context: RequestContext<RoleServer>,
    ) -> Result<CallToolResponse, ErrorData> {
        let name = Definition::for_other_parent().name;
        if request.name != name {
            return Err(ErrorData::invalid_params(format!("the only tool is `{name}`"), None));
        } else if self.serves_a_child {
            return Ok(answer(IN_A_CHILD.into(), true));
        }
        let Ok(_place) = self.open_calls.try_acquire() else {
            return Ok(answer(format!("Nothing was done. {MAX_OPEN_CALLS} calls are open; wait for one."), true));
        };
        let client = context.client_info().and_then(|info| Client::named(&info.name));
        let call = Call {
            conversation: &self.conversation,
            approvals: &self.approvals,
            ending: Ending::watch(context.ct.clone(), self.closed.clone()),
            time_up: tokio::time::sleep(patience(client, self.options.call_timeout)).deadline(),
            client,
            context,
        };
        call.carry_out(&self.options.caller, request).await
    }
}
